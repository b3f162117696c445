import numpy as np
import pytest

from onnxgate.domain.errors import Problem
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.real_models import REAL_MODELS

MATRIX = parse("(float[N,3] x) => (float[N,3] scores) { scores = Neg(x) }")
COLUMNS = parse("""(float[N,1] age, int64[N] visits, string[N,1] city)
    => (float[N,1] risk, int64[N] count, string[N,1] town)
    { risk = Neg(age) count = Identity(visits) town = Identity(city) }""")
TEXT = parse("(string[N] text) => (string[N] y) { y = Identity(text) }")
CLEAN = "length,width,weight,label\n5.1,-3.5,1200.25,2\n7,0.5,3,0\n"
ROWS = np.array([[5.1, -3.5, 1200.25], [7, 0.5, 3]], np.float32)
GERMAN = "Länge;Breite;Gewicht;label\r\n5,1;-3,5;1.200,25;2\r\n7;0,5;3;0\r\n"
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with half an emoji in a remark": (
        "a,remark,b,c,label\n5.1,\ud83d,-3.5,1200.25,2\n7,,0.5,3,0\n"
    ).encode("utf-16", "surrogatepass"),
    "UTF-16 cut off in a remark": (
        "a,b,c,label,remark\n5.1,-3.5,1200.25,2,fine\n7,0.5,3,0,fine"
    ).encode("utf-16")[:-1],
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "Windows-1252": GERMAN.encode("cp1252"),
    "separator line": "sep=;\r\n" + GERMAN,
    "quoted decimal commas": 'a,b,c,label\n"5,1","-3,5","1\xa0200,25",2\n7,"0,5",3,0',
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "title": "Golden cases, week 12\n,,,\n" + CLEAN,
    "export details": "Exported;2024\nRows;2\n\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces and trailing separators": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "separators at the end of some rows": CLEAN.replace(",2\n", ",2,,\n").replace("l\n", "l,\n"),
    "capitals": CLEAN.upper(),
    "typographic minus and exponent": CLEAN.replace("-3.5", "\u22123.5").replace("7", "7.0E+00"),
    "full-width digits": CLEAN.replace("5.1", "\uff15\uff0e\uff11"),
    "pandas index": ",0,1,2,target\n0,5.1,-3.5,1200.25,2.0\n1,7,0.5,3,0.0\n",
    "a column of remarks": "a,remark,b,c,label\n5.1,fine,-3.5,1200.25,2\n7,,0.5,3,0\n",
    "numbered out of order": "label,x_2,x_0,extra,x_1\n2,1200.25,5.1,9,-3.5\n0,3,7,9,0.5\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


def column(driver, role, name):
    return np.concatenate([getattr(case, role)[name] for case in driver.cases()])


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, form):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(AS_SAVED[form])
    assert [case.name for case in driver.cases()] == ["row_1", "row_2"]
    np.testing.assert_array_equal(column(driver, "inputs", "x"), ROWS, strict=True)
    np.testing.assert_array_equal(column(driver, "labels", "*"), np.array([2, 0]), strict=True)
    assert driver.send(CLEAN).extents is None


@pytest.mark.parametrize(
    "top", ["", "Goldens\n\n", "a,b,c\n", "# a,b,c\n", "0,1,2\n", "Title\na,b,c\n"]
)
def test_a_table_of_features_alone_needs_no_header(tmp_path, top):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send(top + "5.1,-3.5,1200.25\n7,0.5,3\n")
    np.testing.assert_array_equal(column(driver, "inputs", "x"), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b;c\n1,234;2;3\n", "`1,234` in line 2 may have a decimal mark or a thousands"),
        ("a;b;c\n1.234;2;3\n", "`1.234` in line 2 may have a decimal mark or a thousands"),
        ("a;b;c\n1,5;2;3\n1.5;2;3\n", "`1.5` in line 3 has a decimal point and `1,5` in line 2"),
        ("a,b,c,label\n1,5,2,3,0\n", "Line 2 .* has 5 columns, and line 1 has 4"),
        ("a,b,c\n1,2,3\n1,2\n", "Line 3 .* has 2 columns"),
        ("a,b,c,d\n1,2,3,4\n", "takes 3 values per row.* 4 columns.*call the labels `label`"),
        ("1,2,3,4\n", "takes 3 values per row"),
        ("0,1,2\n3,4,5\n", "may be a header or values"),
        ("a,b,c\ncm,cm,kg\n1,2,3\n", "may start in line 1 or in line 2"),
        ("a,b,c\nn/a,n/a,3\n1,2,3\n", "Column `a` in line 2 .* `n/a`"),
        ("a,b,c,scores_0,scores_1,scores_2\n1,2,3,,5,6\n", "`scores_0` in line 2 .* is empty"),
        (",,3\n1,2,3\n", "may start in line 1 or in line 2"),
        (
            "a,b,c\n\n1,#DIV/0!,3\n1,2,3\n",
            "Column `b` in line 3 .* `#DIV/0!`, which is not a number",
        ),
        ("1,2,3,0\na,b,c,label\n4,5,6,1\n", "may start in line 1 or in line 2"),
        ("0,1,2,y\n1,0,2,n\n", "may be a header or values"),
        ("a|b|c;d;e\n1|2|3;4;5\n", "Either ';' or '.' may separate"),
        ('a,b,c,remark\n1,2,3,"cut\n4,5,6,off\n', "Line 2 .* unclosed quote"),
        ("a,b,c\n1,10²,3\n", "`10²`, which is not a number"),
        ("a,b,c\n1,1e999,3\n", "`1e999`, which is not a number"),
        ('a,b,c\n1,2,3\n1,"2,3\n4,5,6\n', "Line 3 .* unclosed quote"),
        ("name,a,b,c\none,1,2,3\nTotal,1,2,3\n", "Line 3 .* row of totals"),
        ("a,b,c,label,target\n1,2,3,0,1\n", "`label` and `target` .* both for the same"),
        ("x_0,x_1,x_3\n1,2,3\n", "without a gap"),
        ("a,b,c,scores\n1,2,3,4\n", r"`scores` has the shape \[N, 3\].*`scores_0`"),
        ("a,b,c,label\n", "no row of values"),
        ("a,b,c,label\n1,2,3,Müller\n".encode("cp1252"), "`label` in line 2 .* is not UTF-8"),
        ("Some prose.\n", "no row of numbers"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(Problem, match=message):
        EngineDriver(tmp_path, MATRIX).send(text)


def test_one_input_a_column_in_any_order_with_names_and_expected_outputs(tmp_path):
    driver = EngineDriver(tmp_path, COLUMNS)
    built = driver.send(
        "City;id;expected risk;visits;Age;colour;label/count\n"
        '"Köln; Deutz";first;-41,5;9007199254740993;41,5;red;7\n'
        "007;second;1;2,0;NaN;blue;\n"
    )
    first, second = driver.cases()
    assert (first.name, second.name) == ("first", "second")
    assert column(driver, "inputs", "city").tolist() == [["Köln; Deutz"], ["007"]]
    assert column(driver, "outputs", "count").tolist() == [9007199254740993, 2]
    np.testing.assert_array_equal(column(driver, "inputs", "age"), [[41.5], [np.nan]])
    assert column(driver, "outputs", "risk").tolist() == [[-41.5], [1]]
    assert (list(first.labels), second.labels) == (["count"], {})
    assert "`colour`" in built.summary.notes[0]


def test_a_row_that_is_taken_for_the_numbers_of_the_columns_is_noted(tmp_path):
    [note, _] = EngineDriver(tmp_path, MATRIX).send("0,1,2\n0.5,1,2\n").summary.notes
    assert note.startswith("Line 1 of the golden file counts up from 0, and was read as the header")


@pytest.mark.parametrize(("cell", "message"), [("2.5", "not an integer"), ("9.1E+17", "are lost")])
def test_an_integer_input_takes_only_integers_that_are_written_in_full(tmp_path, cell, message):
    with pytest.raises(Problem, match=f"Column `visits` .*{message}"):
        EngineDriver(tmp_path, COLUMNS).send(f"age,visits,city\n1,{cell},Rome\n")


def test_a_value_that_reads_like_a_column_name_makes_no_header(tmp_path):
    driver = EngineDriver(tmp_path, MATRIX)
    driver.send("a,b,c,answer\n5.1,-3.5,1200.25,y\n7,0.5,3,n\n")
    np.testing.assert_array_equal(column(driver, "inputs", "x"), ROWS)


def test_no_row_of_values_is_taken_for_the_header(tmp_path):
    driver = EngineDriver(tmp_path, parse("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }"))
    driver.send("a,b,answer\n0,0,n\n0,1,y\n1,0,y\n1,1,n\n")
    assert column(driver, "inputs", "x").tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(("title", "rest"), [("", ""), (",label", ",1")])
def test_quoted_text_keeps_its_spaces_and_may_be_empty(tmp_path, title, rest):
    driver = EngineDriver(tmp_path, TEXT)
    cells = ['"  padded "', '""', "  bare ", ' "a "" , b" ', '"blank\n\nline"']
    driver.send(f"text{title}\n" + "".join(f"{cell}{rest}\n" for cell in cells))
    texts = column(driver, "inputs", "text").tolist()
    assert texts == ["  padded ", "", "bare", 'a " , b', "blank\n\nline"]


def test_an_empty_cell_of_a_float_input_is_nan_and_noted(tmp_path):
    model = parse("(float[N,3] x) => (bool[N,3] missing) { missing = IsNaN(x) }")
    driver = EngineDriver(tmp_path, model)
    notes = driver.send(",a,b,c\n0,,,3.0\n1,,,\n2,1.0,2.0,3.0\n").summary.notes
    assert column(driver, "outputs", "missing").tolist() == [[1, 1, 0], [1, 1, 1], [0, 0, 0]]
    assert "Column `a` of the golden file has 2 empty cells, read as NaN." in notes
    with pytest.raises(Problem, match=r"`visits` in line 2 .* is empty. Only a float input"):
        EngineDriver(tmp_path, COLUMNS).send("age,visits,city\n1,,Rome\n")


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(Problem, match=r"no column for the input `visits`.*Did you mean `visit`"):
        EngineDriver(tmp_path, COLUMNS).send("age,visit,city\n1,2,Rome\n")


def test_a_lone_text_column_keeps_its_separators(tmp_path):
    driver = EngineDriver(tmp_path, TEXT)
    driver.send('text\none; two\n"three,\nfour"\n5,5\n')
    assert column(driver, "inputs", "text").tolist() == ["one; two", "three,\nfour", "5,5"]


def test_a_replacement_character_in_valid_utf_8_is_a_value_like_any_other(tmp_path):
    driver = EngineDriver(tmp_path, COLUMNS)
    driver.send("age,visits,city\n1,2,K\ufffdln\n")
    assert column(driver, "inputs", "city").tolist() == [["K\ufffdln"]]


def test_rows_are_grouped_where_the_model_fixes_its_batch(tmp_path):
    driver = EngineDriver(
        tmp_path, parse("(float[2,3] x) => (float[2,3] scores) { scores = Neg(x) }")
    )
    driver.send(CLEAN)
    (case,) = driver.cases()
    np.testing.assert_array_equal(case.inputs["x"], ROWS)
    with pytest.raises(Problem, match="batches of exactly 2 rows"):
        driver.send(CLEAN + "1,2,3,0\n", "replace")


def test_columns_may_use_the_names_that_the_push_will_give(tmp_path):
    driver = EngineDriver(tmp_path, COLUMNS)
    driver.send(
        "years,visits,city\n3,2,Rome\n", steps=[{"op": "rename", "names": {"age": "years"}}]
    )
    assert column(driver, "inputs", "age").tolist() == [[3]]


def test_a_label_column_that_names_an_output_serves_as_both(tmp_path):
    model = parse("(float[N,3] x) => (int64[N] label) { label = ArgMax<axis=1, keepdims=0>(x) }")
    driver = EngineDriver(tmp_path, model)
    notes = driver.send(CLEAN).summary.notes
    assert (
        column(driver, "labels", "*").tolist()
        == column(driver, "outputs", "label").tolist()
        == [2, 0]
    )
    assert "both the labels and the expected output" in notes[0]


@pytest.mark.slow
def test_iris_is_judged_by_the_labels_and_probabilities_of_a_table(tmp_path):
    driver = EngineDriver(tmp_path, REAL_MODELS["iris"].path())
    table = "sl,sw,pl,pw,label\n5.1,3.5,1.4,0.2,setosa\n7.7,3,6.1,2.3,virginica\n5,3,1,0,Setosa\n"
    notes = driver.send(table).summary.notes
    driver.send(table.replace("Setosa", "virginica"), "replace")
    report = driver.gate(tolerances={"*": {"min_accuracy": 0.6}})["regression"]
    assert [figures["accuracy"] for figures in report.details["outputs"].values()] == [2 / 3] * 2
    assert "The labels `Setosa` and `setosa` look alike, and count as two classes." in notes

    header = ",".join(f"output_probability[{c}]" for c in ("setosa", "versicolor", "virginica"))
    driver.send(f"a,b,c,d,{header}\n5.1,3.5,1.4,0.2,0,1,0\n", "replace")
    assert "[0]['setosa']" in driver.gate()["regression"].message
