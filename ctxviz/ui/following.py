"""A log that was opened by path: following it as its agent writes, and saying what else befell it."""

from functools import partial

import streamlit as st

from ctxviz.analysis.wording import counted
from ctxviz.model import Kind, Session, Thread, memoized
from ctxviz.readers.following import Follower
from ctxviz.ui import catalog
from ctxviz.ui.elements import bind, literal, named_choice, show_notices, ticker
from ctxviz.ui.state import State

_TROUBLE = "trouble with the file"


def file_as_shown(state: State) -> Session:
    """The file as it was when this tab opened it or, with Follow, as it is now. It may have no thread yet."""
    follower, before = catalog.follower(state.session), state.snapshot
    if before and not state.is_following:
        return before
    follower.poll()
    state.snapshot = now = follower.session
    state.kept[_TROUBLE] = _trouble(follower)
    if before is None:
        state.is_following |= not now.threads
    elif before.threads and now is not before:
        _carry_over(state, before, now)
    return now


def show_follow_switch(state: State) -> None:
    if not catalog.can_follow(state.session):
        return
    following = bind("follow", state.is_following, partial(setattr, state, "is_following"))
    st.toggle("Follow", help="Extend the charts as the agent writes to this log.", **following)
    if trouble := state.kept[_TROUBLE]:
        st.markdown(f":orange[**{trouble}**] These figures are from before.")
    elif state.file_news:
        st.markdown(f":orange[**{state.file_news}**]")
    elif not state.is_following and catalog.follower(state.session).has_half_line:
        st.caption("An unfinished last line is left out.")


def show_waiting(state: State) -> None:
    """The page for a file that holds no call yet."""
    with st.sidebar:
        names = catalog.choices(state.opened)
        named_choice("Session", names, "session", state.session, state.open_session, "One log.")
    show_notices(state)
    follower = catalog.follower(state.session)
    if follower.has_not_begun:
        st.info(f"Waiting for the agent's first reply in {literal(follower.path.name)}")
    else:
        st.warning(f"{state.kept[_TROUBLE]} It opens here as soon as it holds a call.")
    state.is_following = True
    follow(state)


@st.fragment
def follow(state: State) -> None:
    if catalog.can_follow(state.session) and ticker("follow"):
        follower = catalog.follower(state.session)
        follower.poll()
        if follower.session is not state.snapshot or _trouble(follower) != state.kept[_TROUBLE]:
            st.rerun()


def _trouble(follower: Follower) -> str:
    """In Markdown. Empty if the file holds a session."""
    if not follower.problem:
        return ""
    if not follower.path.exists():
        return "The file was deleted or moved."
    if follower.has_not_begun:
        return "The file was emptied."
    return f"The file cannot be read: {literal(follower.problem.partition('. ')[0])}."


def _carry_over(state: State, before: Session, now: Session) -> None:
    """Keeps the user's place in a log that has grown, and says so if it has changed in another way."""
    places = {_identity(thread): place for place, thread in enumerate(now.threads)}
    place = places.get(_identity(before.threads[min(state.thread, len(before.threads) - 1)]))
    old, new = _landmarks(before), _landmarks(now)
    n_old, n_new = before.n_calls, now.n_calls
    if new <= old and n_new < n_old:
        state.file_news = f"The file was cut, from {n_old:,} to {counted(n_new, 'call')}."
    elif not old <= new:
        state.file_news = f"The file was replaced. It had {counted(n_old, 'call')}, and then {n_new:,}."
        place = None
        state.drop_search()
    if place is None:
        state.open_thread(0)
    else:
        state.thread = place


def _identity(thread: Thread) -> object:
    """A new sub-agent can change the places of the others, and the numbers in their names."""
    return thread.calls[0].id or thread.name


@memoized
def _landmarks(session: Session) -> frozenset[object]:
    """What stays in a log for as long as it only grows."""
    calls = (call.id for thread in session.threads for call in thread.calls)
    blocks = (span.block for thread in session.threads for span in thread.spans)
    return frozenset([session.id, *calls, *(block.text for block in blocks if block.kind is Kind.USER)])
