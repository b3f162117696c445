from tests.support.real_models import REAL_MODELS

TABLE = (
    "\ufeffIris, week 12\r\n\r\nname;sl;sw;pl;pw;label\r\n"
    "small;5,1;3,5;1,4;0,2;setosa\r\nlarge;7,7;3;6,1;2,3;virginica\r\n"
)


def test_a_folder_with_a_spreadsheet_export_is_stored_once_and_moves_to_another_model(
    client, name, tmp_path
):
    iris = REAL_MODELS["iris"].path()
    (folder := tmp_path / "goldens").mkdir()
    (folder / "iris.csv").write_bytes(TABLE.encode())
    for _ in range(2):
        assert client.push(name, iris, goldens=folder, standardize=True).verdict == "passed"
    (revision,) = client.goldens(name)
    assert (revision.cases, revision.labelled_cases) == (2, 2)

    client.pull_goldens(name, download := tmp_path / "goldens.zip")
    client.add_goldens(name, "latest", download)
    assert len(client.goldens(name)) == 1
    assert client.push(f"{name}-copy", iris, goldens=download).verdict == "passed"
    assert client.goldens(f"{name}-copy")[0].labelled_cases == 2


def test_generated_goldens_carry_a_renamed_model_through_the_gate(client, name):
    job = client.push(name, REAL_MODELS["silero"].path(), goldens="generate", standardize=True)
    regression = next(check for check in client.report(name).checks if check.name == "regression")
    assert (job.verdict, "were generated" in regression.message) == ("passed", True)
