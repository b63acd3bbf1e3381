import io
import re

import pytest
import xlsxwriter

from case_planner.loading import load_file, load_paste

WANTED = (["A gold customer", "An order of 12.50"], ["Refund it", "Look at it"], ["It is refunded"])
WANTED_CHINESE = (["金卡客户", "订单金额12.50元"], ["申请退款", "查看订单"], ["订单已退款"])
ROW = ["T-1", "Refund", "A gold customer\nAn order of 12.50", "1. Refund it\n2. Look at it", "It is refunded"]
HEADER = ["ID", "Title", "Preconditions", "Steps", "Expected Result"]
CHINESE_CSV = (
    "用例编号,用例标题,前置条件,测试步骤,预期结果\r\n"
    'T-1,退款,"1、金卡客户\n2、订单金额12.50元",1.申请退款；2.查看订单,订单已退款\r\n'
)


def parts(case):
    assert case.problem is None
    expected = [text for step in case.steps for text in step.expected] + case.expected
    return case.preconditions, [step.text.rstrip("；") for step in case.steps], expected


def one(text, name="case.md"):
    (case,) = load_file(name, text.encode() if isinstance(text, str) else text)
    return case


def csv_of(rows, delimiter=","):
    return "".join(delimiter.join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)


def workbook(**sheets):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    value, shown = cell if isinstance(cell, tuple) else (cell, "General")
                    sheet.write(number, column, value, book.add_format({"num_format": shown}))
    return data.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "# Refund\n## Preconditions\n- A gold customer\n"
        "- An order of 12.50\n## Steps\n1. Refund it\n2. Look at it\n"
        "## Expected results\nIt is refunded",
        "Refund\n======\n\nPre-conditions\n---\n* A gold customer\n* An order of 12.50\n\nTest steps\n---\n"
        "1) Refund it\n2) Look at it\n\nExpected\n---\nIt is refunded",
        "Title: Refund\n**Preconditions:**\n- A gold customer\n"
        "- An order of 12.50\n**Steps**:\n1. Refund it\n"
        "2. Look at it\n**Expected result:** It is refunded",
        "# Refund\n- **Prerequisites:**\n  - A gold customer\n"
        "  - An order of 12.50\n- **Steps:**\n  1. Refund it\n"
        "  2. Look at it\n- **Expected:** It is refunded",
        "---\ntitle: Refund\n---\n## 1. Setup\n- [ ] A gold customer\n- [x] An order of 12.50\n## 2. Steps\n"
        "1. Refund it\n   - Expected: It is refunded\n1. Look at it\n<!-- 3. Later -->",
        "# Refund\n## Given\n- A gold customer\n- An order of 12.50\n## Steps\n### Step 1: Refund it\n"
        "Expected: It is refunded\n### Step 2\nLook at it",
        "# Refund\n## Preconditions\n- A gold customer\n- An order of 12.50\n\n| Step | Action | Expected |\n"
        "|-|-|-|\n| 1 | Refund it | It is refunded |\n| 2 | Look at it | |",
        "| Field | Value |\n|-|-|\n| **Title** | Refund |\n"
        "| Preconditions | A gold customer<br>An order of 12.50 |\n"
        "| Steps | 1. Refund it<br>2. Look at it |\n| Expected | It is refunded |",
        "| Title | Preconditions | Steps | Expected |\n|-|-|-|-|\n"
        "| Refund | A gold customer<br/>An order of 12.50 | 1. Refund it 2. Look at it | It is refunded |",
    ],
)
def test_markdown_is_read_however_it_is_laid_out(text):
    for data in (
        text.replace(" ", "\xa0").encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        case = one(data)
        assert (case.id, case.title, parts(case)) == ("case", "Refund", WANTED)


@pytest.mark.parametrize(
    "text",
    [
        "#退款\n##一、前置条件\n1、金卡客户\n2、订单金额12.50元\n##二、测试步骤\n"
        "1.申请退款\n2.查看订单\n##三、预期结果\n订单已退款",
        "用例名称：退款\n【前置条件】\n（1）金卡客户\n（2）订单金额12.50元\n"
        "【操作步骤】\n步骤1：申请退款\n步骤2：查看订单\n"
        "【预期结果】订单已退款",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_chinese_text(text, encoding):
    case = one(text.encode(encoding))
    assert (case.title, parts(case)) == ("退款", WANTED_CHINESE)


def test_a_markdown_file_may_hold_several_cases_with_shared_preconditions():
    cases = load_file(
        "orders.md",
        b"# Orders\n## Preconditions\nA customer\n## TC-1: Pay\n### Steps\n1. Pay\n"
        b"## Cancel it\n**Steps:** Cancel\n## TC-3: Unfinished\n### Expected\nNothing\n## Glossary\nWords",
    )
    assert [(case.id, case.preconditions, len(case.steps)) for case in cases] == [
        ("TC-1", ["A customer"], 1),
        ("orders-cancel-it", ["A customer"], 1),
        ("TC-3", [], 0),
    ]
    assert "no steps" in cases[2].problem


def test_other_labels_become_notes_and_columns_may_only_hint_at_a_part():
    case = one("- **Test Steps:**\n1. Pay\n- **Expected Result:** Paid\n- **Actual Result:** Passed\n")
    assert (parts(case), case.notes) == (([], ["Pay"], ["Paid"]), ["**Actual Result:** Passed"])
    case = one(
        "| ID / 优先级 | 前置条件 | 用户操作步骤 | 核对与期望结果 |\n|-|-|-|-|\n| S1 | 有货 | 下单 | 成功 |"
    )
    assert parts(case) == (["有货"], ["下单"], ["成功"])


def test_a_table_of_data_stays_with_its_section():
    case = one(
        "## Preconditions\n| name | price |\n|-|-|\n| Mug | 6 |\n## Steps\n1. Buy\n## Test data\nCoupon X1"
    )
    assert (case.preconditions, case.notes) == (["name: Mug; price: 6"], ["Test data: Coupon X1"])


def test_gherkin_gives_a_case_for_each_scenario_and_example():
    text = """Feature: Refunds
      Background:
        Given a customer
      @id:R-7
      Scenario: Whole
        Given these products
          | name | price | stock |
          | Mug  | 6     | 2     |
        When she pays
        Then it is paid
        And she is told
      Scenario Outline: Part
        When she asks for <amount>
        Examples:
          | amount |
          | 5      |
          | 7      |
    """
    whole, five, seven = load_file("refunds.feature", text.encode())
    assert [whole.id, five.id, seven.id] == ["R-7", "refunds-part", "refunds-part-2"]
    assert parts(whole) == (
        ["Given a customer", "Given these products\nname: Mug; price: 6; stock: 2"],
        ["When she pays"],
        ["Then it is paid", "And she is told"],
    )
    assert seven.steps[0].text == "When she asks for 7"
    assert (
        len(load_paste(text, None)) == len(load_file("a.md", f"# A\n```gherkin\n{text}\n```".encode())) == 3
    )


def test_chinese_gherkin_needs_no_language_line():
    case = one(
        "功能：退款\n  场景：全额\n    假如金卡客户\n    当申请退款\n    那么订单已退款\n", "a.feature"
    )
    assert parts(case) == (["假如金卡客户"], ["当申请退款"], ["那么订单已退款"])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", csv_of([HEADER, ROW]).encode("utf-8-sig")),
        ("a.CSV", ("sep=;\r\n" + csv_of([["Export"], [], HEADER, [""] * 5, ROW, ["Total"]], ";")).encode()),
        ("a.txt", csv_of([HEADER, ROW], "\t").encode("utf-16")),
        ("a.csv", csv_of([HEADER, [*ROW[:3], "Refund it", ROW[4]], ["", "", "", "Look at it", ""]]).encode()),
        ("a.xlsx", workbook(Cover=[["Plan"]], Cases=[["Refunds"], [], HEADER, ROW])),
    ],
)
def test_spreadsheet_exports(name, data):
    case = one(data, name)
    assert (case.title, parts(case)) == ("Refund", WANTED)
    assert case.id == "T-1"


def test_what_excel_saves_on_chinese_and_western_systems():
    assert parts(one(CHINESE_CSV.encode("gbk"), "a.csv")) == WANTED_CHINESE
    text = "Zoë’s café pays €5 for a crème brûlée"
    assert one(csv_of([["ID", "Steps"], ["1", text]]).encode("cp1252"), "a.csv").steps[0].text == text


def test_cells_are_read_as_the_sheet_shows_them():
    case = one(
        workbook(A=[["ID", "Steps", "Rate", "Sum"], [(7, "000"), "Pay", (0.15, "0%"), 0.1 + 0.2]]), "a.xlsx"
    )
    assert (case.id, case.notes) == ("007", ["Rate: 15%", "Sum: 0.3"])


def test_results_go_with_the_steps_whose_numbers_they_bear():
    rows = [
        ["ID", "Steps", "Expected"],
        ["1", "1. a\n2. b\n3. c", "3. z"],
        ["2", "1. a\n2. b\n3. c", "1. y\n2. z"],
    ]
    paired, listed = load_file("a.csv", csv_of(rows).encode())
    assert [step.expected for step in paired.steps] == [[], [], ["z"]]
    assert (listed.expected, listed.steps[0].expected) == (["y", "z"], [])


def test_an_id_cannot_leave_the_output_folder():
    cases = load_file(
        "a.csv", csv_of([["ID", "Steps"], ["../../x", "a"], ["..", "b"], ["长" * 200, "c"]]).encode()
    )
    assert [case.id for case in cases[:2]] == ["_.._x", "case"]
    assert len(cases[2].id.encode()) < 200


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.md", b" \n", "it is empty"),
        ("a.csv", b"", "it is empty"),
        ("a.feature", b"", "it is empty"),
        ("a.md", b"# Only a title", "it has no steps"),
        ("a.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "save it as UTF-8 text"),
        ("a.md", b"Steps: " + b"x" * 60_000, "the limit is 50,000"),
        ("a.feature", b"Feature: a\n Scenario: b\n  When c\n  nonsense", r"not valid Gherkin.*\(4:3\)"),
        ("a.csv", b"a,b\n1,2", "no row names a column of steps"),
        ("a.csv", b'ID,Steps\n1,"open\n2,b', "line 2 is not valid CSV"),
        ("a.csv", b"ID,Steps\n1,Pay 1,200", "more cells than the header"),
        ("a.xlsx", b"ID,Steps", "not an xlsx workbook"),
        ("a.xls", b"", "save it as xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_says_why(name, data, cause):
    assert re.search(cause, one(data, name).problem)
