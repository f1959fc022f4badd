"""The `prepare` command: a data file as JSON Lines of text, or as tokenized conversations."""

import itertools
import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from gptc_compiler import forms, pairs
from gptc_compiler.errors import InputError
from gptc_compiler.records import DataFile, Record
from gptc_compiler.sample_file import SampleFile
from gptc_compiler.tokenizer import load_tokenizer

Records = Iterator[tuple[int, Record]]
BYTES_AT_ONCE = 1 << 18
STARTS_REJECTED = 2
HALF_A_CHARACTER = "the text has an escape for half of a surrogate pair, which is no character"


@contextmanager
def located(data: DataFile, number: int) -> Iterator[None]:
    """Gives an error the file and the place of its record."""
    try:
        yield
    except InputError as error:
        raise data.error(number, error) from error
    except UnicodeEncodeError as error:
        raise data.error(number, HALF_A_CHARACTER) from error


def write_texts(data: DataFile, records: Records, field: str, output: IO[bytes]) -> int:
    count = 0
    for number, record in records:
        with located(data, number):
            if record.get(field) is None:
                others = f", or a conversation's {forms.FIELDS}" * (count == 0)
                raise forms.lacks(record, f"the field '{field}' (data.field){others}")
            text = forms.expect(record[field], str, field)
            output.write(json.dumps({field: text}, ensure_ascii=False).encode() + b"\n")
        count += 1
    return count


def join_pair(samples: list[tuple[list[int], bytearray]]) -> tuple[list[int], bytearray]:
    """One record of both documents. As in TRL, an answer goes on to the end of its document."""
    for _, trained in samples:
        end = trained.rindex(1)
        trained[end:] = b"\1" * (len(trained) - end)
    (chosen, chosen_flags), (rejected, rejected_flags) = samples
    rejected_flags[0] = STARTS_REJECTED
    return chosen + rejected, chosen_flags + rejected_flags


def write_conversations(
    data: DataFile,
    records: Records,
    tokenizer: Any,
    train_on: str,
    metadata: dict[str, str],
    output: IO[bytes],
    of_pairs: bool,
) -> int:
    from gptc_compiler.samples import Draft, Sampler

    sampler = Sampler(tokenizer, train_on, allows_empty=of_pairs)

    def next_batch() -> dict[int, list[Draft]]:
        batch, size = {}, 0
        for number, record in records:
            with located(data, number):
                parts = pairs.parse(record) if of_pairs else [forms.parse(record)]
                batch[number] = [sampler.draft(part) for part in parts]
                size += sum(len(draft.text.encode()) + 1 for draft in batch[number])
            if size >= BYTES_AT_ONCE:
                break
        return batch

    count = 0
    with SampleFile(data.scratch) as file:
        while batch := next_batch():
            samples = iter(sampler.tokenize([*itertools.chain(*batch.values())]))
            for number, drafts in batch.items():
                own = [next(samples) for _ in drafts]
                file.add(number, *(join_pair(own) if of_pairs else own[0]))
            count += len(batch)
        metadata = metadata | {
            "format": "gptc-conversations",
            "version": "1",
            "source": data.path.name,
            "unit": data.unit,
            "train_on": train_on,
            "end_tokens": json.dumps(sorted(sampler.end_tokens)),
        }
        if of_pairs:
            metadata["pairs"] = "true"
        templates = tokenizer.chat_template
        default = templates.get("default") if isinstance(templates, dict) else templates
        if sampler.used_template and default:
            metadata["chat_template"] = default
        if sampler.dropped:
            metadata["losses"] = sampler.describe_losses(data.path.name)
        file.write(output, metadata)
    return count


def with_progress(items: Iterator[Any], file: IO[bytes], path: Path) -> Generator[Any, None, None]:
    """Shows how much of `file` has been read, if stderr is a terminal."""
    size = path.stat().st_size
    with tqdm(
        desc=f"preparing {path.name}",
        total=size,
        unit="B",
        unit_scale=True,
        disable=None,
        leave=False,
    ) as bar:
        for item in items:
            if not bar.disable and size:
                bar.update(file.tell() - bar.n)
            yield item


def prepare(
    input: str,
    output: str,
    format: str = "chat",
    field: str = "text",
    model: str = "",
    files: dict[str, str] | None = None,
    chat_template: str | None = None,
    train_on: str = "answers",
    metadata: dict[str, str] | None = None,
) -> dict[str, Any]:
    """`format` is chat, preference or text. A compressed plain text is only unpacked."""

    def convert(file: IO[bytes], written: IO[bytes]) -> dict[str, Any]:
        data = DataFile(Path(input), file, Path(output).parent)
        if not data.has_records and format == "text":
            written.writelines(with_progress(data.blocks(), file, data.path))
            return {"records": 1}
        with closing(with_progress(data.records(), file, data.path)) as rest:
            first = next(rest, None)
            if first is None:
                raise InputError(f"{input}: the file has no records")
            records = itertools.chain([first], rest)
            if format == "text":
                count = write_texts(data, records, field, written)
            else:
                tokenizer = load_tokenizer(model, files, chat_template)
                count = write_conversations(
                    data,
                    records,
                    tokenizer,
                    train_on,
                    metadata or {},
                    written,
                    format == "preference",
                )
        return {"records": count}

    with Path(input).open("rb") as file:
        try:
            with Path(output).open("wb") as written:
                return convert(file, written)
        except BaseException:
            if Path(output).is_file():
                Path(output).unlink()
            raise
