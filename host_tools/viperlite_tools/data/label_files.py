"""A file of class names: typed one to a line, saved from a table, or pasted from a program."""

import ast
import csv
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from viperlite_tools.errors import DataError

MAX_LABELS_BYTES = 1 << 20

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_GAP = r"(?:\s|//.*\n|#.*\n|/\*(?s:.*?)\*/)"
# A bracket starts code if a quote or a key follows it, or if it holds all the rest of the file.
_CODE = re.compile(
    rf"""[\[{{(](?=(?:{_GAP}|(?<=\[)\[)*+(?:["']|\d+\s*:))"""
    r"|\A(?:[^\n=:{]*[=:]\s*|.*\benum\b[^{]*)?[\[{](?=[^\[\]{}]*,[^\[\]{}]*[\]}][\w\s]*;?\Z)"
)
_TOKEN = re.compile(
    rf"{_GAP}+|(?P<string>{_STRING})|(?P<mark>[,:=])|(?P<end>[\]}})])"
    r"""|(?P<word>[^\s"',:=\[\]{}()]+(?: +[^\s"',:=\[\]{}()/#]+)*)"""
)
_NUMBER = r'"?(?P<number>\d{1,9})(?:\.0*)?"?'
_NUMBER_FIRST = re.compile(rf"{_NUMBER}\s*(?P<mark>[\s:,;=])\s*(?P<name>\S.*)")
_NUMBER_LAST = re.compile(rf"(?P<name>.*\S)\s*(?P<mark>[\t:,;=])\s*{_NUMBER},?")
_NAME_HEADINGS = ("displayname", "name", "classname", "labelname", "label", "class")
_IDENTIFIER = re.compile(r"/\w+/\w+|[A-Za-z]?\d+")  # AudioSet's /m/09x0r, WordNet's n01440764
_NO_LABEL = re.compile(r"\s*|[,;]{2,}|# .*|```.*")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_LABELS_BYTES + 1)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    if len(text) > MAX_LABELS_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_LABELS_BYTES:,} bytes for labels")
    return text


def read_labels(path: Path) -> tuple[str, ...]:
    """In the order of their numbers where they have them, and otherwise in the file's."""
    text = read_text(path).strip()
    if path.suffix.lower() == ".json":
        labels = _from_json(path, text)
    elif start := _CODE.search(text):
        labels = _from_code(path, text, start.end())
    else:
        labels = _from_lines(path, text)
    if not labels:
        raise DataError(f"{path} has no labels. Write one to a line, in the model's order")
    return tuple(unicodedata.normalize("NFC", label.strip()) for label in labels)


def _from_json(path: Path, text: str) -> list[str]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON: {error}") from None
    if isinstance(content, dict) and [type(each) for each in content.values()] in ([list], [dict]):
        [content] = content.values()  # as in {"labels": [...]}
    values = content.values() if isinstance(content, dict) else content
    if not isinstance(content, list | dict) or any(isinstance(v, list | dict) for v in values):
        raise DataError(f"{path} should hold a list of labels, in the model's order")
    if isinstance(content, list):
        return [str(label) for label in content]
    return _from_pairs(path, [(key, str(value)) for key, value in content.items()])


def _from_code(path: Path, text: str, position: int) -> list[str]:
    """A list, a tuple, a dictionary, an array or an enumeration, in Python, JSON or C."""
    items: list[list[str]] = []
    is_value = False
    while (token := _TOKEN.match(text, position)) and not token["end"]:
        position = token.end()
        if token["mark"]:
            is_value = token["mark"] != "," and bool(items)
        elif token["string"] or token["word"]:
            if not is_value:
                items.append([])
            items[-1].append(token["word"] or _unquoted(token["string"]))
            is_value = False
    if token and all(len(item) == 1 for item in items):
        return [label for [label] in items]
    if token and all(len(item) == 2 for item in items):
        return _from_pairs(path, [(key, value) for key, value in items])
    line = text.count("\n", 0, position) + 1
    raise DataError(f"{path}, line {line} is not a plain list of labels. Write one to a line")


def _from_lines(path: Path, text: str) -> list[str]:
    lines = [line.strip() for line in text.split("\n") if not _NO_LABEL.fullmatch(line)]
    if len(lines) == 1:
        separator = next((mark for mark in "\t;," if mark in re.sub(_STRING, "", text)), ",")
        lines = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        lines = [line.strip() for line in lines if line.strip()]
    if numbered := _from_table(path, lines):
        return _in_order(path, numbered)
    may_have_header = len(lines) > 2 and re.search(r"[\t,;]", lines[0])
    for rows in [lines, lines[1:]] if may_have_header else [lines]:
        for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
            found = [match for match in map(pattern.fullmatch, rows) if match]
            numbers = sorted(int(match["number"]) for match in found)
            # "1 finger, 2 fingers" are names, where "1,idle" can only be a class's number.
            is_sure = all(
                m["mark"] != " " and not m[0].replace(":", "").isdecimal() for m in found
            )
            if rows and len(found) == len(rows) and (is_sure or numbers == [*range(len(rows))]):
                return _in_order(path, [(m["number"], _unquoted(m["name"])) for m in found])
    return [_unquoted(line) for line in lines]


def _from_table(path: Path, lines: list[str]) -> list[tuple[str, str]]:
    """Numbers and names, where the lines are a table with more columns, such as index,id,name."""
    mark = next((mark for mark in "\t;," if lines and mark in lines[0]), ",")
    try:
        rows = [next(csv.reader([x], delimiter=mark, skipinitialspace=True)) for x in lines]
    except csv.Error:
        return []
    if len(rows) < 2 or not all(re.fullmatch(r"\d{1,9}", row[0]) for row in rows[1:]):
        return []
    header = [re.sub(r"[\W_]", "", cell).lower() for cell in rows[0]]
    if header[0].isdecimal():
        has_ids = all(len(row) > 2 and _IDENTIFIER.fullmatch(row[1]) for row in rows)
        return [(row[0], f"{mark} ".join(row[2:])) for row in rows] if has_ids else []
    if len(list(filter(None, header[1:]))) < 2:
        return []
    column = next((header.index(name, 1) for name in _NAME_HEADINGS if name in header[1:]), None)
    if column is None or any(len(row) != len(header) for row in rows):
        raise DataError(
            f"{path} does not show which of its columns has the labels. Give that one the heading "
            "name, with as many cells in every row, or write one label to a line"
        )
    return [(row[0], row[column]) for row in rows[1:]]


def _from_pairs(path: Path, pairs: Sequence[tuple[str, str]]) -> list[str]:
    for numbered in (pairs, [(value, key) for key, value in pairs]):
        if all(re.fullmatch(r"\d{1,9}", number) for number, _ in numbered):
            return _in_order(path, numbered)
    raise DataError(f"{path} should pair each label with the number of its class, from 0")


def _in_order(path: Path, numbered: Sequence[tuple[str, str]]) -> list[str]:
    labels = {int(number): label for number, label in numbered}
    if missing := set(range(len(numbered))) - labels.keys():
        raise DataError(
            f"{path} numbers its {len(numbered)} labels, and has no class {min(missing)}. "
            "Number them from 0, or leave the numbers out"
        )
    return [label for _, label in sorted(labels.items())]


def _unquoted(text: str) -> str:
    """Without the comma that follows a pasted string or a spreadsheet's row, either."""
    text = text.rstrip(",;\t ")
    if not re.fullmatch(_STRING, text):
        return text
    try:
        # JSON writes a character beyond 16 bits as two escapes.
        return ast.literal_eval(text).encode("utf-16", "surrogatepass").decode("utf-16")
    except (SyntaxError, ValueError):
        return text[1:-1]
