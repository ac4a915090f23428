"""The rules page and the table reference are generated from the models."""

import json

from referee.core.rules import Rules, TokenFilters
from referee.core.rules_text import describe_rules
from referee.store.tables import TABLES
from tests.support.docs import assert_in_docs, markdown_table


def test_the_rules_page_says_what_bots_are_told():
    told = (line.split(": ", 1) for line in describe_rules(Rules()).splitlines())
    assert_in_docs("rules.md", "told", "\n".join(f"- **{name}.** {text}" for name, text in told))


def test_the_rules_page_lists_every_setting():
    rows = [
        (f"`{prefix}{name}`", f"`{json.dumps(default).strip(chr(34))}`", model.model_fields[name].description)
        for prefix, model in (("", Rules), ("tokens.", TokenFilters))
        for name, field in model.model_fields.items()
        for default in model(**{name: field.default}).model_dump(mode="json", exclude_unset=True).values()
        if name != "tokens"
    ]
    assert_in_docs("rules.md", "settings", markdown_table(("Setting", "Default", "Meaning"), rows))


def test_the_table_reference_lists_every_column():
    sections = [
        f"### `{kind.table}`\n\n{' '.join(kind.__doc__.split())} "
        f"Key: {', '.join(f'`{key}`' for key in kind.key)}.\n\n"
        + markdown_table(
            ("Column", "Type", "Holds"),
            [(f"`{c.name}`", c.sql_type + ", nullable" * c.nullable, c.doc) for c in kind.columns],
        )
        for kind in TABLES
    ]
    assert_in_docs("tables.md", "tables", "\n\n".join(sections))
