"""The tool call that each block of a result answers."""

from ctxviz.model import Block, Kind, Span, Thread, memoized


def request_of(thread: Thread, source: int) -> Block | None:
    """A recorded span's tool call: itself, or the one that it answers."""
    return _requests(thread)[source]


@memoized
def _requests(thread: Thread) -> list[Block | None]:
    """Some agents number their calls anew in each reply, so an id means the latest call that had it."""
    latest: dict[str, Block] = {}
    requests: list[Block | None] = []
    for span in thread.spans:
        block = span.block
        if block.kind is Kind.TOOL_CALL:
            if block.tool_id:
                latest[block.tool_id] = block
            requests.append(block)
        elif block.tool_id and _continues(thread, span):
            requests.append(requests[span.replaces])
        else:
            requests.append(latest.get(block.tool_id))
    return requests


def _continues(thread: Thread, span: Span) -> bool:
    """Whether it is a mask of an earlier span, or what a drop left of one."""
    is_successor = 0 <= span.replaces < span.source
    return is_successor and (span.stand_in or thread.spans[span.replaces].block is span.block)
