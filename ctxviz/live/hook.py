"""What the frameworks' hooks share: an Assembler for each conversation, the log, and answers to recall."""

from collections.abc import Hashable, Sequence
from os import PathLike
from threading import Lock
from time import time
from typing import Any, Literal

from cachetools import LRUCache

from ctxviz.dialects.chat import chat_messages
from ctxviz.dialects.decoding import Json, as_object
from ctxviz.dialects.dialect import stated
from ctxviz.dialects.shapes import DIALECTS, as_plain
from ctxviz.dialects.usage import as_openai_usage
from ctxviz.engine.feed import Embed
from ctxviz.engine.policy import Policy
from ctxviz.engine.recall import RECALL_NAME
from ctxviz.live.call_log import CallLog
from ctxviz.live.conversations import Conversation, Conversations
from ctxviz.live.prompt import Prompt
from ctxviz.live.writers import Ask, Summarizer
from ctxviz.model import Block, CtxvizError, Kind, Usage
from ctxviz.providers.models import is_claude

_ANSWERS_KEPT = 1024
_NO_ANSWER = "This call could not be matched to its conversation. Call the tool again."


class Hook:
    """Applies a policy to every conversation of an agent.

    - `policy`: a `Policy`, a preset's name or the path of a policy file. With None, it only writes the log.
    - `log`: the path of a new log, like that of `ctxviz record`, or a `CallLog` to share.
    - `model`: the model's name, if the framework's name for it is a deployment's or an alias.
    - `summarize`: "model" has the agent's own model write summaries. A function is as for an `Assembler`.
    - `embed`, `markers`: as for an `Assembler`. By default, markers last as the agent's own do.
    """

    def __init__(
        self,
        policy: Policy | str | None,
        *,
        log: str | PathLike[str] | CallLog | None = None,
        model: str = "",
        summarize: Summarizer | Literal["model"] | None = None,
        embed: Embed | None = None,
        markers: str | None = None,
    ) -> None:
        if isinstance(summarize, str) and summarize != "model":
            raise CtxvizError(f'summarize must be a function or "model", not {summarize!r}')
        self.policy = Policy.find(policy) if isinstance(policy, str) else policy
        self.has_recall = bool(self.policy and self.policy.recall)
        self.log = log if log is None or isinstance(log, CallLog) else CallLog(log, self.policy)
        self._model, self._markers = model, markers
        self._asks_model = isinstance(summarize, str)
        self._conversations = Conversations(
            self.policy, None if isinstance(summarize, str) else summarize, embed
        )
        self._answers = LRUCache[tuple[Hashable, str], str](_ANSWERS_KEPT)
        self._lock = Lock()

    def _open(self, model: str, given: Prompt, name: Hashable = None, markers: str = "5m") -> "HookedCall":
        """One call of the model. It has its conversation to itself until it is closed."""
        conversation = self._conversations.take(given.messages, given.dialect, name)
        return HookedCall(self, conversation, self._model or model, given, self._markers or markers)

    def _keep_answer(self, run: Hashable, tool_id: str, answer: str) -> None:
        """If two waiting calls share an id, neither gets text, since it could be the other's."""
        with self._lock:
            is_ambiguous = self._answers.get((run, tool_id), answer) != answer
            self._answers[run, tool_id] = _NO_ANSWER if is_ambiguous else answer

    def _take_answer(self, run: Hashable, tool_id: str) -> str:
        with self._lock:
            answer = self._answers.get((run, tool_id), _NO_ANSWER)
            return answer if answer is _NO_ANSWER else self._answers.pop((run, tool_id))


class HookedCall:
    """A request under way. `given` is as the agent made it, and `sent` as the policy left it."""

    def __init__(
        self, hook: Hook, conversation: Conversation, model: str, given: Prompt, markers: str
    ) -> None:
        self.given = self.sent = given
        self._hook, self._conversation, self._model = hook, conversation, model
        self._assembler = hook._conversations.assembler(conversation, model, given.dialect, markers)
        self._started, self._is_open = time(), True
        self.claude_markers = markers if self._assembler and markers != "off" and is_claude(model) else ""
        """The lifetime of the markers that the policy places for Claude, if it does."""

    def assemble(self, ask: Ask) -> Prompt:
        """`ask` sends a prompt to the agent's model, and is used if that is to write the summaries."""
        if self._assembler:
            self.sent = self._assembler.step(self.given.messages, **self._beside(ask))
        return self.sent

    async def aassemble(self, ask: Ask) -> Prompt:
        if self._assembler:
            self.sent = await self._assembler.astep(self.given.messages, **self._beside(ask))
        return self.sent

    def changed_tools(self, sent: Prompt) -> dict[str, Json]:
        """By name, the functions that the policy has rewritten."""
        changed = (as_object(tool) for tool in sent.tools if tool not in self.given.tools)
        functions = (tool.get("function", tool) for tool in changed)
        return {function["name"]: function for function in functions if "name" in function}

    def text_of(self, reply: Sequence[Any]) -> str:
        return "\n".join(
            block.text for block in self._blocks(as_plain(reply)) if block.kind is Kind.ASSISTANT
        )

    def answered(self, reply: Sequence[Any], usage: Usage | None, run: Hashable) -> None:
        """Take the model's messages. Its calls of recall are answered now, and kept until `run` asks."""
        reply = as_plain(reply)
        if self._assembler:
            self._assembler.observe(usage)
            for block in self._blocks(reply):
                if block.kind is Kind.TOOL_CALL and block.name == RECALL_NAME:
                    self._hook._keep_answer(run, block.tool_id, self._assembler.recall(block.text))
        if self._hook.log:
            self._hook.log.write(
                self._request_body(self.given),
                self._reply_body(reply) | stated(model=self._model, usage=usage and as_openai_usage(usage)),
                sent=self._request_body(self.sent) if self._assembler else None,
                conversation=self._conversation.label,
                started=self._started,
            )
        self._conversation.was_answered = True
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._hook._conversations.put_back(self._conversation)

    def _beside(self, ask: Ask) -> Json:
        return {
            "tools": self.given.tools,
            "system": self.given.system,
            "ask": ask if self._hook._asks_model else None,
        }

    def _blocks(self, messages: list[Json]) -> list[Block]:
        return [block for message in messages for block in DIALECTS[self.given.dialect].read(message)]

    def _request_body(self, prompt: Prompt) -> Json:
        """The log holds providers' bodies, so a framework's own messages are written as Chat's."""
        dialect = DIALECTS[self.given.dialect]
        if dialect.name == "responses":
            return {"model": self._model} | dialect.request(prompt.messages, prompt.tools, prompt.system)
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages = [
            each for plain in as_plain(prompt.messages) for each in chat_messages(dialect.read(plain))
        ]
        return {"model": self._model, "messages": system + messages} | stated(tools=prompt.tools)

    def _reply_body(self, reply: list[Json]) -> Json:
        if self.given.dialect == "responses":
            return {"object": "response", "status": "completed", "output": reply}
        messages = chat_messages(self._blocks(reply))[:1]
        endings = ("tool_calls" if "tool_calls" in message else "stop" for message in messages)
        return {
            "choices": [{"message": m, "finish_reason": e} for m, e in zip(messages, endings, strict=True)]
        }
