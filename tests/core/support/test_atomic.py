"""A file is replaced whole or not at all, and is never readable to more people than it should be."""

import getpass
import os
import stat

import pytest

from mcp_footbridge import open_private, replace_file
from support import posix_only, windows_only


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize(("private", "final"), [(True, 0o600), (False, 0o640)])
def test_the_content_is_private_while_it_is_written(tmp_path, monkeypatch, private, final):
    path, modes = tmp_path / "file", []
    path.touch()
    path.chmod(0o640)
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode)))
    replace_file(path, b"new", private=private)
    assert modes == [0o600]
    assert mode_of(path) == final


@posix_only
def test_a_new_file_of_the_users_has_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    replace_file(tmp_path / "folder" / "file", b"new", private=False)
    assert mode_of(tmp_path / "folder" / "file") == mode_of(tmp_path / "usual")


@posix_only
@pytest.mark.parametrize(("private", "in_target"), [(True, b"old"), (False, b"new")])
def test_only_a_link_to_the_users_file_is_followed(tmp_path, private, in_target):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    replace_file(link, b"new", private=private)
    assert link.read_bytes() == b"new"
    assert target.read_bytes() == in_target


def allowed_on_windows(path):
    """The accounts that may open a file, apart from the system's, which Wine always adds."""
    import win32security

    descriptor = win32security.GetFileSecurity(str(path), win32security.DACL_SECURITY_INFORMATION)
    rules = descriptor.GetSecurityDescriptorDacl()
    accounts = (win32security.LookupAccountSid(None, rules.GetAce(index)[2]) for index in range(rules.GetAceCount()))
    return {name for name, _, _ in accounts} - {"SYSTEM"}


@windows_only
def test_only_the_user_may_open_a_private_file_on_windows(tmp_path):
    replace_file(tmp_path / "replaced", b"new")
    open(tmp_path / "opened", "ab", opener=open_private).close()
    assert allowed_on_windows(tmp_path / "replaced") == {getpass.getuser()}
    assert allowed_on_windows(tmp_path / "opened") == {getpass.getuser()}


@windows_only
@pytest.mark.parametrize("private", [True, False])
def test_the_users_file_keeps_its_access_list_on_windows(tmp_path, private):
    replace_file(tmp_path / "file", b"old", private=private)
    before = allowed_on_windows(tmp_path / "file")
    replace_file(tmp_path / "file", b"new", private=False)
    assert allowed_on_windows(tmp_path / "file") == before


def test_open_private_keeps_what_is_there(tmp_path):
    for line in (b"one\n", b"two\n"):
        with open(tmp_path / "file", "ab", opener=open_private) as file:
            file.write(line)
    with pytest.raises(FileExistsError):
        open(tmp_path / "file", "xb", opener=open_private).close()
    assert (tmp_path / "file").read_bytes() == b"one\ntwo\n"


def test_a_late_objection_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(ZeroDivisionError):
        replace_file(path, b"new", before_replacing=lambda: 1 / 0)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_in_use_is_waited_for(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], os.replace

    def as_on_windows(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", as_on_windows)
    replace_file(tmp_path / "file", b"new", wait=60)
    assert (tmp_path / "file").read_bytes() == b"new"
