"""A question as a durable step: a run that starts again waits on the same card, or reads the answer back."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from . import outcomes
from .approvals import STILL_OPEN
from .drivers import Driver
from .errors import MaskedAnswer, NotApproved, ServerError
from .history import RecordedStep
from .journal import Journal
from .options import QuestionOptions, StepOptions
from .questions import answer_in, obtain_answer, question
from .steps import Step
from .values import Json, present


class QuestionStep(Step):
    def __init__(
        self,
        journal: Journal,
        driver: Driver,
        text: str,
        schema: Json | None,
        options: QuestionOptions,
        wait: float | None,
    ) -> None:
        details: Json = dict(options)
        name = details.pop("name", "question")
        step_options: Any = {key: details.pop(key) for key in StepOptions.__annotations__ if key in details}
        self._question = question(text, schema, **details)
        super().__init__(journal, driver, name, self._ask, step_options, wait)
        self._args = present(question=text, schema=self._question.details.get("schema"))
        self._unapproved = "The question was not answered"

    async def _read_back(self, recorded: RecordedStep) -> Any:
        # The step's own record of a masked choice or answer says less than the answer's.
        was_masked = recorded.masked or isinstance(outcomes.recorded_error(recorded), MaskedAnswer)
        if was_masked and (reply := self._journal.history.answers.get(self._attempt_id)):
            self._journal.replay_until(recorded.finished_seq)
            return answer_in(reply, self._question)
        return await super()._read_back(recorded)

    async def _run(self, recorded: RecordedStep | None) -> Any:
        if recorded is not None and (reply := self._journal.history.answers.get(self._attempt_id)):
            # It was answered after the process had stopped or given up. A masked answer is asked for again.
            with contextlib.suppress(MaskedAnswer):
                return await self._take(answer_in(reply, self._question))
        if recorded is None or recorded.finished is not None:
            await self._start()
        try:
            answer = await self._driver.wait(self._ask)
        except (NotApproved, ServerError) as error:
            if isinstance(error, ServerError) and error.code == "conflict":
                raise self._drift(f"The question of step {self._name!r} is not the one asked before: {error}") from None
            is_closed = isinstance(error, NotApproved) and error.status not in STILL_OPEN
            await self._finish_wait(outcomes.failure(error), is_closed=is_closed)
            if isinstance(error, NotApproved) and error.status == "cancelled":
                await self._obey()
            raise
        return await self._take(answer)

    async def _take(self, answer: Any) -> Any:
        await self._finish_wait(outcomes.success(answer))
        await self._flush_briefly()
        return answer

    def _ask(self) -> Any:
        details = {**self._question.details, "actor": self._journal.actor, **self._child_fields}
        request = replace(self._question, id=self._attempt_id, details=details)
        return obtain_answer(self._journal.link.approvals, request, self._patience())
