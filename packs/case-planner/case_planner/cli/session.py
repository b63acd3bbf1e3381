"""Follows a job: gives it recorded answers, writes back what is planned, and shows what is open."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from verbfleet import Client, Job, Question, Refusal

from case_planner.answers import Reading
from case_planner.base import Json, as_text
from case_planner.cases import folder_name
from case_planner.cli.requests import read_answer
from case_planner.verbs import MAX_CASES

STATUSES = {"parse-case": 11, "knowledge-build": 12, "select-tool": 13, "gate": 14}
QUESTIONS_LISTED = 20


class Session:
    def __init__(self, client: Client, out: Path, answers: Path | None) -> None:
        self._client = client
        self._out = out
        self._answers = answers
        self._tried: set[tuple[str, str]] = set()

    def answer(self, job: Job, answer: Any, question_id: str | None) -> Job:
        if question_id is None:
            job = self._client.wait(job)
            if job.question is None:
                raise Refusal(
                    f"job {job.id} asks nothing: it is {job.state}. Leave out --patch to write its files"
                )
        return self._client.answer(job, answer, question_id=question_id)

    def finish(self, job: Job, *, as_json: bool = False) -> int:
        """The exit status, once the job has ended or asks what no recorded answer covers."""
        try:
            job = self._client.wait(job.id)
            while self._answers and [
                each for each in self._open(job) if self._answer_from(self._answers, each)
            ]:
                job = self._client.wait(job.id)
        except KeyboardInterrupt:
            say(f"To go on: {self._resume(job)}", to=sys.stderr)
            raise
        cases = self._cases(job)
        lines = self._write_back(job, cases)
        if as_json:
            print(job.model_dump_json(indent=2))
        else:
            for line in [*lines, *self._question(job)]:
                say(line)
        for each in [job, *(case for case in cases if case is not job)]:
            _report(each)
        if job.question:
            return STATUSES[job.question.name]
        return int(not all(each.succeeded for each in (job, *cases)))

    def _open(self, job: Job) -> list[Question]:
        """A job shows only its oldest questions, so a batch's are read from its cases."""
        if not job.child_questions:
            return [job.question] if job.question else []
        waiting = self._client.jobs(parent_id=job.id, state="waiting", limit=MAX_CASES)
        return [each.question for each in reversed(waiting) if each.question]

    def _answer_from(self, folder: Path, question: Question) -> bool:
        """Each file is sent once, and not if it is the very answer that has just had findings."""
        path = folder / folder_name(case) if (case := _case_of(question)) else folder
        path /= f"{question.name}.json"
        if (question.job_id, question.name) in self._tried or not path.exists():
            return False
        self._tried.add((question.job_id, question.name))
        try:
            answer, last = read_answer(path), question.context.get("last_answer")
            if last is not None and _same(answer, last):
                return False
            self._client.answer(question.job_id, answer, question_id=question.id)
        except Refusal as refusal:
            say(f"error[{refusal.code}]: {path}: {refusal.message}", to=sys.stderr)
            return False
        return True

    def _cases(self, job: Job) -> list[Job]:
        if job.verb == "cases.plan":
            return [job]
        children = {each.id: each for each in reversed(self._client.jobs(parent_id=job.id, limit=MAX_CASES))}
        # A retry's list names jobs of the first try too.
        wanted = [each["job"] for each in job.result["cases"]] if job.result else children
        return [children.get(each) or self._client.job(each) for each in wanted]

    def _write_back(self, job: Job, cases: list[Job]) -> list[str]:
        """Only a case whose gate is clean has a result."""
        asked = job.question.context.get("businessContext") if job.question else None
        if context := (job.result or {}).get("context") or asked:
            _write(self._out / "business-context.json", _json(context))
        lines = []
        for result in filter(None, (case.result for case in cases)):
            folder, manifest = self._out / folder_name(result["case"]), result["manifest"]
            _write(folder / "case-executable.md", result["document"])
            _write(folder / "manifest.json", _json(manifest))
            self._warn_if_unused(result)
            counts = [
                _counted(len(manifest["entities"]), "entity", "entities"),
                _counted(len(manifest["actions"]), "command", "commands"),
                manifest["manualSteps"]
                and _counted(len(manifest["manualSteps"]), "manual step", "manual steps"),
            ]
            lines.append(f"planned {folder}: {', '.join(filter(None, counts))}")
        return lines

    def _warn_if_unused(self, result: Json) -> None:
        """A planned case asks nothing, so an edit to its recorded answer would pass unnoticed."""
        if (
            self._answers
            and (path := self._answers / folder_name(result["case"]) / "parse-case.json").exists()
        ):
            with suppress(Refusal):
                if _same(read_answer(path), result["answer"]):
                    return
            message = f"{path} is not the answer that the plan rests on; to use it, add --ask-again"
            say(f"warning[answer_unused]: {message}", to=sys.stderr)

    def _question(self, job: Job) -> Iterator[str]:
        if (question := job.question) is None:
            return
        context = question.context
        yield f"\n{question.name} awaits an answer.\n\n{question.prompt}"
        if case := context.get("case"):
            yield f"\n{case.get('title', case['id'])}"
            yield from (f"  - {text}" for text in case.get("preconditions", ()))
            yield from (f"  {step['step']}. {step['text']}" for step in case["steps"])
        if "tools" in context and question.name != "gate":
            yield "\nTools (* needs a value)"
            yield from map(_tool_line, context["tools"])
        for choice in context.get("choices", ()):
            yield f"\n{choice['for']} ({choice['type']}) fits: {', '.join(choice['fitting']) or 'no tool'}"
        if question.diagnostics:
            yield "\nFindings"
            yield from (f"  [{each['code']}] {each['message']}" for each in question.diagnostics)
        yield f"\nFor all its context and the answer's schema: {self._resume(job)} --json"
        yield f"To answer: {self._resume(job)} --question {question.id} --patch ANSWER.json"
        if others := [each for each in self._open(job) if each.id != question.id]:
            yield f"\n{_counted(len(others), 'more case waits', 'more cases wait')}:"
            yield from (
                f"  {_case_of(each)}: {each.name}, --question {each.id}" for each in others[:QUESTIONS_LISTED]
            )

    def _resume(self, job: Job) -> str:
        answers = ["--answers", str(self._answers)] if self._answers else []
        return shlex.join(["case-planner", "plan", "--resume", job.id, "--out", str(self._out), *answers])


def say(line: str, to: TextIO | None = None) -> None:
    """A case's text must not drive the terminal."""
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], line), file=to)


def _report(job: Job) -> None:
    for warning in job.warnings:
        if warning.code != "case_failed":  # That case's own job says so.
            say(f"warning[{warning.code}]: {warning.message}", to=sys.stderr)
    if job.error:
        say(f"error[{job.error.code}]: {job.error.message}", to=sys.stderr)
        for each in job.error.diagnostics:
            if (message := each.get("message", "")) not in job.error.message:
                say(f"  {message}", to=sys.stderr)
        if job.state == "failed" and job.parent_id is None:
            say(f"  Once that is mended: verbfleet retry {job.id}, and --resume the new job", to=sys.stderr)


def _same(answer: Any, last: Any) -> bool:
    try:
        return bool(answer == last or Reading.model_validate(answer) == Reading.model_validate(last))
    except ValueError:
        return False


def _case_of(question: Question) -> str | None:
    case: str | None = question.context.get("case", {}).get("id")
    return case


def _tool_line(tool: Any) -> str:
    arguments = [
        name
        + "*" * each.get("isRequired", False)
        + (f"={as_text(each['default'])}" if "default" in each else "")
        for name, each in tool.get("arguments", {}).items()
    ]
    arguments += ["…"] * tool.get("takesOtherArguments", False)
    role = f"makes {tool['makes']}" if "makes" in tool else f"does {tool['does']}"
    return f"  {tool['name']}({', '.join(arguments)})" + (role != f"does {tool['name']}") * f" {role}"


def _counted(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (partial := path.with_name(f".{path.name}.part")).write_bytes(text.encode())
        partial.replace(path)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}. Nothing is lost: plan again with another --out"
        raise Refusal(message, code="file_unwritable") from None
