from subprocess import CompletedProcess

import pytest

from onnxgate.cli.main import main


@pytest.fixture
def cli(server, monkeypatch, capsys, tmp_path):
    """The command in this process, so that onnx is imported only once."""
    monkeypatch.setenv("ONNXGATE_URL", server.url)
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["onnxgate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return call
