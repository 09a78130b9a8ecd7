"""From one file to its session: its reader's draft, then sizes, distinct names and warnings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ctxviz.errors import SUPPORTED, with_formats_once
from ctxviz.model import LogError, Session, SessionDraft, ThreadDraft
from ctxviz.readers.detection import Format, detect
from ctxviz.readers.files import DAMAGE, LogFile, ReadAgain, Trail
from ctxviz.readers.inputs.limits import MAX_WARNINGS
from ctxviz.readers.misreads import other_encoding, unread_usage
from ctxviz.tokens import Sizer


class Reading:
    """A file's session or refusal. If the file is followed, it also keeps what a later update builds on."""

    def __init__(self, file: LogFile, model: str | None, *, is_followed: bool) -> None:
        self.file = file
        self._model = model or ""
        self._is_followed = is_followed
        self._format: Format | None = None
        self.reset()

    def reset(self) -> None:
        """Forget all but the file's format."""
        self.session: Session | None = None
        """Set with no threads, beside `error`, for a log with no model call."""
        self.error: LogError | None = None
        self.sizes: dict[LogFile, int] = {}
        """The files that were read, the main one first, and how long each was then."""
        self._trail = Trail()
        self._surroundings: object = None
        self._drafts: Iterator[SessionDraft] | None = None
        self._sizers: dict[ThreadDraft, Sizer] = {}

    def is_part(self) -> bool:
        """Whether the file normally belongs to another file's session."""
        if not self._format and (not self.error or self._has_grown()):
            self.reset()
            try:
                self._format = detect(self.file)
            except (LogError, MemoryError) as error:
                self._refuse(error)
        return bool(self._format and self._format.is_part)

    def update(self, *, is_rearranged: bool) -> None:
        """Read what is new. `is_rearranged`: files may have come or gone, or changed their session."""
        self.is_part()
        if not self._format:
            return
        is_outdated = not self.sizes or self._has_grown()
        if not is_outdated and (not is_rearranged or self._look_around({}) == self._surroundings):
            for file in self._trail.files:
                file.is_used = True
            return
        try:
            self._read(self._format)
        except (LogError, MemoryError) as error:
            self._refuse(error)
        finally:
            self.file.forget()
        if self._is_followed:
            self._surroundings = self._look_around(self._trail.files)

    def _has_grown(self) -> bool:
        return any(file.content.size != size for file, size in self.sizes.items())

    def _look_around(self, was_used: dict[LogFile, bool]) -> object:
        """What the reader's searches find: each file, whether another session has it, and if it is empty."""
        found = (file for search in list(self._trail.searches) for file in self.file.folder.glob(*search))
        return [(file, was_used.get(file, file.is_used), not file.content.size) for file in found]

    def _refuse(self, error: LogError | MemoryError) -> None:
        if isinstance(error, MemoryError):
            error = LogError(f"{self.file.content.label}: too large for this machine's memory")
        self.session, self.error, self._drafts = None, error.with_traceback(None), None
        self.sizes = self._current_sizes()

    def _current_sizes(self) -> dict[LogFile, int]:
        return {file: file.content.size for file in (self.file, *self._trail.files)}

    def _read(self, found: Format) -> None:
        label = self.file.content.label
        try:
            draft = self._continued() or self._begun(found)
        except DAMAGE:
            raise LogError(
                f"{label}: line {self.file.line}: not in the shape of a {found.name} log"
            ) from None
        if self.file.failure:
            raise self.file.failure
        sizes = self._current_sizes()
        if self.session and sizes == self.sizes:
            return
        self.sizes, self.error = sizes, None
        self.session = self._finished(draft, draft.format or found.name)
        if not self.session.threads:
            cause = f" ({self.session.warnings[0]})" if self.session.warnings else ""
            self.error = LogError(f"{label}: a {found.name} log with no model call in it{cause}. {SUPPORTED}")

    def _continued(self) -> SessionDraft | None:
        """The draft with the appended records, or None if the reader has to start from the beginning."""
        if self._drafts is None:
            return None
        earlier = self._trail.files.keys()
        self._trail = self.file.folder.trail = Trail()
        with suppress(ReadAgain, *DAMAGE):
            draft = next(self._drafts)
            if earlier <= self._trail.files.keys():
                return draft
        for file, was_used in self._trail.files.items():
            file.is_used = was_used
        return None

    def _begun(self, found: Format) -> SessionDraft:
        self._drafts, self._sizers = None, {}
        self._trail = self.file.folder.trail = Trail()
        result: SessionDraft | Iterator[SessionDraft] = found.reader.read(self.file)
        if isinstance(result, SessionDraft):
            return self._vetted(result, found)
        # Otherwise the reader's state is freed here, before sizing needs the memory.
        self._drafts = result if self._is_followed else None
        return self._vetted(next(result), found)

    def _vetted(self, draft: SessionDraft, found: Format) -> SessionDraft:
        """The draft, unless its files show signs of a misread."""
        files = list(dict.fromkeys((self.file, *self._trail.files)))
        garbled = (
            problem if file is self.file else f"{file.path.name}: {problem}"
            for file in files
            if file.has_bad_bytes and (problem := other_encoding(file))
        )
        doubt = next(garbled, "") or unread_usage(files, draft, found.name)
        if doubt and not self.file.is_stored:
            raise LogError(f"{self.file.content.label}: {doubt}")
        draft.warnings += [doubt] if doubt else []
        return draft

    def _finished(self, draft: SessionDraft, format: str) -> Session:
        threads, n_impossible, assumed_model = [], 0, ""
        namesakes: Counter[str] = Counter()
        for thread in (thread for thread in draft.threads if thread.calls):
            sizer = self._sizers.get(thread) or Sizer(thread, self._model)
            if self._drafts:
                self._sizers[thread] = sizer
            namesakes[thread.name] += 1
            number = namesakes[thread.name]
            threads.append(sizer.thread(f"{thread.name} ({number})" if number > 1 else None))
            n_impossible += len(sizer.impossible_reports)
            assumed_model = assumed_model or sizer.assumed_model
        notes = list(draft.warnings)
        if n_impossible:
            notes.append(
                f"{n_impossible} call(s) report more cached tokens than their prompt holds; "
                "those cache figures are treated as unknown"
            )
        warnings = _warnings(list(self.sizes), notes)
        about = draft.id, draft.project, draft.name, format
        return Session(
            tuple(threads), *about, warnings=warnings, assumed_model=assumed_model, title=draft.title
        )


def capped(warnings: list[str], n_more: int = 0) -> list[str]:
    """The first warnings, and a count of the rest."""
    n_more += max(0, len(warnings) - MAX_WARNINGS)
    return with_formats_once(warnings[:MAX_WARNINGS]) + ([f"and {n_more:,} more warnings"] if n_more else [])


def _warnings(files: list[LogFile], of_session: list[str]) -> list[str]:
    of_files, of_lines = [], []
    skipped: Counter[str] = Counter()
    first = ""
    for file in files:
        prefix = "" if file is files[0] else f"{file.path.name}: "
        if file.failure:
            of_files.append(str(file.failure))
        if file.content.is_cut_off:
            of_files.append(
                f"{prefix}the {file.content.packing} stream is cut off; what stands before the cut was read"
            )
        of_lines += [prefix + warning for warning in file.warnings]
        if file.skipped and not skipped:
            first = f"{prefix}line {file.first_skipped_line}"
        skipped += file.skipped
    warnings = capped(of_files + of_session + of_lines, sum(file.n_more_warnings for file in files))
    if skipped:
        kinds = ", ".join(f"{kind!a} ({count:,})" for kind, count in skipped.most_common(5))
        more = ", …" if len(skipped) > 5 else ""
        warnings.append(f"skipped {skipped.total():,} record(s) of unknown type: {kinds}{more}, from {first}")
    return warnings
