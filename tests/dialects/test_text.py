import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxviz.dialects.markup import is_retrieval_tool, text_blocks


def cut(text, role="user"):
    return [(block.kind.label, block.text) for block in text_blocks(text, role)]


def test_a_reminder_is_cut_from_the_users_words():
    assert cut("<system-reminder>Be brief.</system-reminder>\nFix it") == [
        ("reminder", "<system-reminder>Be brief.</system-reminder>"),
        ("user", "\nFix it"),
    ]


def test_files_inside_a_reminder_are_named():
    text = (
        "<system-reminder>\nContents of /app/CLAUDE.md (project):\nUse tabs.\n"
        "Contents of /m/MEMORY.md:\nLikes tea.\n# currentDate\nMonday\n</system-reminder>"
    )
    assert [(block.kind.label, block.name) for block in text_blocks(text, "user")] == [
        ("reminder", "system-reminder"),
        ("instruction_file", "/app/CLAUDE.md"),
        ("memory", "/m/MEMORY.md"),
        ("reminder", "system-reminder"),
    ]


def test_each_document_in_a_list_has_its_source_and_score():
    text = (
        '<documents>\n<document source="a.md" score="0.9">A</document>\n'
        "<document><source>b.md</source>B</document>\n</documents>\nWhy?"
    )
    assert [(block.kind.label, block.name, block.score) for block in text_blocks(text, "user")] == [
        ("document", "a.md", 0.9),
        ("document", "b.md", None),
        ("user", "", None),
    ]


@pytest.mark.parametrize(
    ("text", "role", "kinds"),
    [
        (
            "# AGENTS.md instructions for /a\n<INSTRUCTIONS>x</INSTRUCTIONS>\nGo",
            "user",
            "instruction_file user",
        ),
        ("Rules\n<RELEVANT_MEMORIES>Vegan</RELEVANT_MEMORIES>\nMore", "system", "system memory system"),
        ("This session is being continued from a previous conversation. We", "user", "summary"),
        ("<command-name>/fix</command-name>\n<command-args>bug</command-args>", "user", "reminder user"),
        ("<task-notification>Done</task-notification>\nFull transcript available at: /a", "user", "reminder"),
        ("<context>You are a travel agent.</context>", "system", "system"),
        ("Put it between <document> and </document> tags.", "user", "user"),
        ("<memory>never closed </b>", "user", "user"),
        ("<memory>Mine</memory>", "assistant", "assistant"),
    ],
)
def test_kinds(text, role, kinds):
    assert [kind for kind, _ in cut(text, role)] == kinds.split()


PIECES = [
    *(
        "<documents>",
        "</documents>",
        "<doc>",
        "</doc>",
        "<system-reminder>",
        "</system-reminder>",
        "\n",
        " ",
        "x",
    ),
    *("Contents of a.md:\n", "# AGENTS.md instructions\n", "</INSTRUCTIONS>", "<doc>d</doc>"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(["user", "system"]))
def test_blocks_add_up_to_the_text(text, role):
    texts = [block.text for block in text_blocks(text, role)]
    assert "".join(texts) == text
    assert all(texts)


def test_retrieval_tools_are_told_from_code_search():
    retrieval = ["file_search", "search_docs", "retrieve_passages", "recall", "mcp__m__searchMemory"]
    others = [
        "Grep",
        "search_code",
        "web_search",
        "save_memory",
        "tool_search",
        "retrieve_order",
        "read_file",
    ]
    assert [name for name in retrieval + others if is_retrieval_tool(name)] == retrieval
