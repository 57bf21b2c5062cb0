"""One input's failure, or one method's, costs only itself."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from parsrecon.errors import InputError, NotAScanError, ParsreconError, SettingError
from parsrecon.reports.rows import Row

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source

Work = Callable[["Source"], list[Row]]
Attempt = list[Row] | ParsreconError


def attempt(work: Work, source: Source) -> Attempt:
    try:
        return work(source)
    except ParsreconError as error:
        return error


def attempt_method[Result](call: Callable[[], Result]) -> Result | ParsreconError:
    """A method may be anyone's code, so any exception is its failure."""
    try:
        return call()
    except ParsreconError as error:
        return error
    except Exception as error:
        failure = InputError(f"{type(error).__name__}: {error}".strip().splitlines()[0])
        failure.__cause__ = error
        return failure


def settle(
    attempts: Iterable[tuple[Source, Attempt]],
    on_failure: Callable[[Row, ParsreconError], None] = lambda *_: None,
    on_passed_over: Callable[[Source, ParsreconError], None] = lambda *_: None,
) -> Iterator[list[Row]]:
    """Each scan's rows. One that failed has a row of its `input` and its `error`."""
    is_first = True
    for source, result in attempts:
        if source.was_found and isinstance(result, NotAScanError):
            on_passed_over(source, result)
            continue
        if isinstance(result, SettingError) and is_first:
            raise result
        if isinstance(result, ParsreconError):
            row = {"input": str(source.path), "error": str(result)}
            on_failure(row, result)
            result = [row]
        is_first = False
        yield result


def all_rows(work: Work, sources: Iterable[Source]) -> list[Row]:
    attempts = ((source, attempt(work, source)) for source in sources)
    return [row for rows in settle(attempts) for row in rows]
