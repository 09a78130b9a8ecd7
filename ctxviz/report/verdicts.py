"""What a run's totals mean, in the same words in the dashboard, the terminal and the shared page."""

from collections.abc import Callable, Iterable

import numpy as np

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.cache import reported_hit_rate
from ctxviz.analysis.cost import is_in_total
from ctxviz.analysis.promise import promise_of
from ctxviz.analysis.run import Replay, Run
from ctxviz.analysis.totals import Totals
from ctxviz.analysis.wording import counted, dollars, duration, percent
from ctxviz.engine import Policy

SAME_AGENT = (
    "A replay assumes that the agent would have acted the same, apart from fetching what it missed. "
    "Faults are a proxy for what it lost."
)
COUNTS_MARKERS = "That counts the cache markers that a live policy places, which the recording lacks."


def fault_range(totals: Totals) -> str:
    low, high = totals.fault_calls_at_least, totals.fault_calls
    return f"{high:,}" if low == high else f"{low:,}–{high:,}"


def billed(totals: Totals) -> str:
    """The billed cost, never without what it leaves out."""
    amount = dollars(totals.billed_cost_usd)
    return f"{amount} ({gap})" if (gap := left_out_of_bill(totals)) else amount


def reported_hits(result: Replay) -> str:
    """The provider's own cache hit rate, over the calls that report a read."""
    rate = reported_hit_rate(result.session.threads)
    return "unknown" if rate is None else percent(rate)


def as_reported(result: Replay, stress: str = "") -> str:
    """A sentence to stand under modelled figures, if the log has usage. `stress` is put around the bill."""
    parts = []
    if result.totals.billed_cost_usd is not None:
        parts.append(f"Billed: {stress}{billed(result.totals)}{stress}.")
    if (hits := reported_hits(result)) != "unknown":
        parts.append(f"Reported hit rate: {hits}.")
    return " ".join(parts)


def stated_by_log(totals: Totals) -> str:
    """A sentence with the log's own cost, and with the billed tokens if the prompts don't add up to them."""
    parts = []
    if (prompt := totals.billed_prompt_tokens) and prompt != totals.prompt_tokens:
        parts.append(f"{prompt:,.0f} prompt and {totals.billed_output_tokens or 0:,.0f} output tokens in all")
    if totals.stated_cost_usd is not None:
        parts.append(f"a cost of {dollars(totals.stated_cost_usd)}")
    return f"The log reports {', and '.join(parts)}." if parts else ""


def promised_beside_billed(runs: Iterable[Run]) -> str:
    """A sentence for threads that ran under a policy, and else empty. It holds no text from the log."""
    if not (promise := promise_of(runs)):
        return ""
    if promise.gap is None:
        return "The agent ran under a policy, but no call has a billed cost to set beside its promise."
    gap = f"{abs(promise.gap):.1%} {'more' if promise.gap > 0 else 'less'}"
    return (
        f"The agent ran under a policy. Over {counted(promise.calls, 'call')}, it promised "
        f"{dollars(promise.promised_cost_usd)} (modelled) and was billed {dollars(promise.billed_cost_usd)} "
        f"(reported usage), {'the same' if abs(promise.gap) < 0.0005 else f'which is {gap}'}."
    )


def left_out_of_bill(totals: Totals) -> str:
    if totals.billed_cost_usd is None or not totals.unbilled_calls:
        return ""
    lack = "no usage in the log" if not totals.unpriced_calls else "no known price"
    if 0 < totals.unpriced_calls < totals.unbilled_calls:
        lack += " or no usage in the log"
    return f"leaves out {totals.unbilled_calls:,} of {totals.calls:,} calls, with {lack}"


def what_ifs_in_words(assumptions: Assumptions, quoted: Callable[[str], str] = str) -> str:
    """Such as "with no cache", or empty if there is none. `quoted` is given a model's name."""
    seconds = assumptions.lifetime_seconds
    parts = (
        assumptions.model and f"priced as {quoted(assumptions.model)}",
        assumptions.no_cache and "with no cache",
        seconds is not None and f"with a cache that lasts {duration(seconds)}",
        not assumptions.outside_events and "without the misses that the cache rules do not explain",
    )
    return " and ".join(part for part in parts if part)


def suppositions(replay: Replay) -> str:
    """Sentences on the what-ifs and own prices behind a replay's figures. Empty if there are none."""
    what_ifs, has_list_prices = what_ifs_in_words(replay.assumptions), replay.price_basis == "list prices"
    sentences = (
        what_ifs and f"A what-if: every modelled figure is {what_ifs}. The billed cost is what happened.",
        not has_list_prices
        and "Some or all costs are at prices that were given by hand, not at list prices.",
    )
    return " ".join(sentence for sentence in sentences if sentence)


def beside_the_bill(recording: Run) -> str:
    """How the recording's modelled cost is made up of its billed cost, and of what that lacks."""
    cost, bill = recording.cost, recording.billed
    if bill.total is None:
        return "Nothing is billed, since no call has both usage and a price."
    of_calls, is_unbilled = cost.per_call - cost.extra, np.isnan(bill.per_call)
    n_unbilled = int(np.isfinite(of_calls[is_unbilled]).sum())
    unreported = "usage per call" if is_in_total(recording.thread).any() else "cache use"
    differences = {
        f"for {counted(n_unbilled, 'call')} without usage": of_calls[is_unbilled],
        "for summary requests that the log omits": cost.extra,
        f"for {unreported} that the log does not report": of_calls - bill.per_call,
    }
    amounts = {words: float(np.nansum(per_call)) for words, per_call in differences.items()}
    terms = [
        f", {'plus' if amount > 0 else 'less'} a modelled {dollars(abs(amount))} {words}"
        for words, amount in amounts.items()
        if round(amount, 4)
    ]
    return f"The parts add up to the billed {dollars(bill.total)}{''.join(terms)}."


def cost_change(before: Totals, after: Totals) -> float:
    """As a share of the cost before."""
    return after.comparable_cost / before.comparable_cost - 1 if before.comparable_cost else 0.0


def verdict(recorded: Totals, replayed: Totals, policy: Policy, window: int) -> str:
    """One sentence, with cost beside loss. It holds no text from the log."""
    size = f"{window:,}-token window"
    if not replayed.can_run:
        return (
            f"This policy cannot run in a {size}: its prompt reaches {replayed.peak_prompt_tokens:,} tokens, "
            "so it claims no saving."
        )
    if policy.as_recorded:
        is_billed = recorded.billed_cost_usd is not None
        return (
            f"As recorded, the prompt peaked at {percent(replayed.peak_prompt_tokens / window)} of a {size}, "
            f"the {'billed' if is_billed else 'modelled'} cost is "
            f"{dollars(recorded.billed_cost_usd if is_billed else recorded.modelled_cost_usd)}, "
            f"and {_loss(recorded)}."
        )
    change = cost_change(recorded, replayed)
    cost = (
        "about the same as"
        if abs(change) < 0.005
        else f"{percent(abs(change))} {'more' if change > 0 else 'less'} than"
    )
    if not replayed.evictions:
        loss = "evicts nothing" + (
            f" (recorded: {recorded.evictions:,} blocks)" if recorded.evictions else ""
        )
    else:
        loss = f"{_loss(replayed)} (recorded: {fault_range(recorded)})"
    overflows = f", with {counted(replayed.overflow_calls, 'overflow')}" if replayed.overflow_calls else ""
    recovery = f", after {dollars(paid)} for recovery" if (paid := replayed.recovery_cost_usd) else ""
    return f"In a {size} this policy would cost {cost} the recording{recovery}, and {loss}{overflows}."


def session_verdict(replay: Replay) -> str:
    """Over all threads, in the window of the fullest."""
    fullest = max(replay.threads, key=lambda run: run.fill)
    replayed = replay.totals.plain(peak_prompt_tokens=fullest.totals.peak_prompt_tokens)
    sentence = verdict(replay.baseline.totals, replayed, replay.policy, fullest.budget.window)
    if replayed.can_run and any(run.assumptions.adds_markers for run in replay.threads):
        sentence += f" {COUNTS_MARKERS}"
    return sentence


def _loss(totals: Totals) -> str:
    if not totals.fault_calls:
        return "no call needed anything that was removed"
    return f"{fault_range(totals)} of {totals.calls:,} calls needed something that was removed"
