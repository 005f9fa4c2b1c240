import pytest


@pytest.fixture
def hosts_home(tmp_path, monkeypatch):
    """An empty home folder on Linux, in which every host keeps its files in the usual place."""
    home = tmp_path.resolve() / "home"
    home.mkdir()
    moved = "CLAUDE_CONFIG_DIR CLINE_DATA_DIR CLINE_DIR CODEX_HOME COPILOT_HOME GEMINI_CLI_HOME GOOSE_PATH_ROOT"
    for name in (*moved.split(), "KIRO_HOME", "MCP_TIMEOUT", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.chdir(tmp_path)
    return home
