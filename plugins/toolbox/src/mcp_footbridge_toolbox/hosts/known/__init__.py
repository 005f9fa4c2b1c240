"""One module for each host. Its `HOST` has the files, the shape of an entry, the references and the restrictions."""

from . import (
    claude_code,
    claude_desktop,
    cline,
    codex,
    copilot,
    cursor,
    dsh,
    gemini,
    goose,
    kiro,
    opencode,
    roo_code,
    vscode,
    windsurf,
)

HOSTS = {
    "claude-code": claude_code.HOST,
    "claude-desktop": claude_desktop.HOST,
    "cline": cline.HOST,
    "codex": codex.HOST,
    "copilot": copilot.HOST,
    "cursor": cursor.HOST,
    "dsh": dsh.HOST,
    "gemini": gemini.HOST,
    "goose": goose.HOST,
    "kiro": kiro.HOST,
    "opencode": opencode.HOST,
    "roo-code": roo_code.HOST,
    "vscode": vscode.HOST,
    "windsurf": windsurf.HOST,
}
