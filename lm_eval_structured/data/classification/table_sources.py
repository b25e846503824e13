"""The sources of a classification dataset: files or Hugging Face Hub splits."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lm_eval_structured.data.readers.conll import read_conllu_comments
from lm_eval_structured.data.readers.delimited import read_csv, read_delimited
from lm_eval_structured.data.readers.json_splits import read_json_split
from lm_eval_structured.data.readers.records import read_parquet_table
from lm_eval_structured.data.readers.table import Table
from lm_eval_structured.data.readers.table_loader import read_table
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING
from lm_eval_structured.data.storage.files import DataFile
from lm_eval_structured.data.storage.hub import HubSplit

FILE_COLUMN = "file"


class HubSource(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    hub: str  # the dataset's ID on the Hub
    config: str = "default"
    revision: str = "main"
    splits: tuple[str, ...]

    def get_files(self, split: str) -> list[HubSplit]:
        return [HubSplit(self.hub, self.config, self.revision, split)]

    def read_tables(self, task: str, split: str, required_columns: Collection[str]) -> Iterator[Table]:
        return (read_parquet_table(file.locate(task)) for file in self.get_files(split))


class FileSource(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    # `table` selects the parser by file extension and searches for the header row.
    format: Literal["table", "csv", "tsv", "delimited", "json_splits", "conllu_comments"] = "table"
    encoding: str = DEFAULT_ENCODING
    columns: tuple[str, ...] = ()  # the column names of a file that has no header
    delimiter: str = Field(default="\t", min_length=1)
    splits: dict[str, DataFile | dict[str, DataFile]]  # an inner mapping's keys become the column `file`

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.columns and self.format in ("delimited", "json_splits"):
            raise ValueError(f"the format `{self.format}` needs `columns`")
        if self.columns and self.format in ("table", "conllu_comments"):
            raise ValueError(f"the format `{self.format}` takes no `columns`")
        return self

    def get_files(self, split: str) -> list[DataFile]:
        entry = self.splits[split]
        return list(entry.values()) if isinstance(entry, dict) else [entry]

    def read_tables(self, task: str, split: str, required_columns: Collection[str]) -> Iterator[Table]:
        entry = self.splits[split]
        if not isinstance(entry, dict):
            yield self._read_file(entry.locate(task), split, required_columns)
            return
        for name, file in entry.items():
            table = self._read_file(file.locate(task), split, set(required_columns) - {FILE_COLUMN})
            yield table._replace(columns={**table.columns, FILE_COLUMN: [name] * len(table.row_numbers)})

    def _read_file(self, file: Path, split: str, required_columns: Collection[str]) -> Table:
        match self.format:
            case "table":
                return read_table(file, required_columns, self.encoding)
            case "csv":
                return read_csv(file, self.encoding, ",", self.columns)
            case "tsv":
                return read_csv(file, self.encoding, "\t", self.columns)
            case "json_splits":
                return read_json_split(file, split, self.columns, self.encoding)
            case "delimited":
                return read_delimited(file, self.columns, self.delimiter, self.encoding)
            case "conllu_comments":
                return read_conllu_comments(file, required_columns, self.encoding)
