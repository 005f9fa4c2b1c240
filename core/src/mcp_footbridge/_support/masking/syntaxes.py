"""Knows how files, commands and programs write a credential, and recognises one by the text on either side of it."""

import re

from ..credentials import names_credential

_NAME = re.compile(r"-*\w(?:[\w.-]*\w)?")
_VALUE_GOES_ON = re.compile(r"[-./]?\w")
_VALUE_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\"'`;,)&|<#\\-]|\.(?!\w)|account )")
_KEY_ENDS = re.compile(r"[\"']?[ \t]*[:=]")

# A joint is all that stands between a name and its value. The following are its parts.
_AFTER_NAME = r"[\s\"'`*\])]*+"
_OPERATOR = r"(?::=|=>|\?=|:-|===?|->|<-|\?\?|\|\||[:=：>(|])"
_WRAPPER = (
    r"\$\{\w+(?::-|[:-])"  # A variable's default
    r"|[\w.]+ (?:\|\||\?\?|or) (?=[\"'])"  # The same in a program
    r"|&\w+ |!!str "  # YAML's anchor and tag
    r"|(?:\w*str(?:ing)?|\w*hash\w*|crypt|md5)\((?=[\"'])|ConvertTo-SecureString "
    r"|CDATA\[|/(?:b|strong)>|(?:bearer|basic|token) "
)
_QUOTE = r"(?:[benru]?[\"'`]|\$\$)"
_BEFORE_VALUE = rf"(?:{_WRAPPER}|[benru][\"']|\$\$|(?<==)\{{(?=\w|\Z)|[\s\"'`*\[(<!|>@-])*+"
_GAP = r"(?:(?!\n\s*- )[^\w}])++"  # It does not lead into the next item of a list.
_OTHER_FIELDS = rf"(?:{_GAP}(?:type|description|sensitive)\W++[^\n,]*+)*"
_LINKING_WORD = r"(?:\w*value|default|is|(?:set |changed )to|to(?= [\"'`]))"

_ASSIGNMENT = re.compile(
    rf"{_AFTER_NAME}{_OPERATOR}{_BEFORE_VALUE}"  # password: x
    rf"|[\"']?\)?[ \t]+(?:\{{ )?{_QUOTE}"  # PASSWORD 'x'
    rf"|(?:: ?| )&?(?:optional\[)?str(?:ing)?\]?(?: \| none)? ?= ?{_QUOTE}"  # password: str = "x"
    rf"| for [\w'\"@%. -]+[:=] ?{_QUOTE}?"  # SET PASSWORD FOR app = 'x'
    r"|\"?(?: [\w:]+=\"[^\"]*\")+>\s*"  # <password type="text">x
    r"|:?</(?:name|key|t[dh]|dt|b)>\s*(?:<(?:value|string|td|dd)>)?",  # <key>password</key><string>x
    re.IGNORECASE,
)
_MAYBE_PROSE = re.compile(
    r"[ \t]+"  # ENV PASSWORD x
    rf"|{_OTHER_FIELDS}(?:{_GAP}{_LINKING_WORD})+\W+",  # name: PASSWORD, value: x
    re.IGNORECASE,
)
"""After these joints, a word is a value only if nothing follows it, unlike in "the password admin chose"."""
_NEXT_ARGUMENT = re.compile(r"[ \t]+|[\"'`]?\s*(?:,|\n\s*- )\s*[\"'`]?")
_CALL_OR_PAIR = re.compile(r"(?:\w\(|(?:\[|[)\]],)\s*[(\[])\s*[\"'`]\Z")

_LOGIN_COMMAND = r"(?:mysql|mariadb|mongo|redis-cli|sqlcmd|sshpass|ldap|login|\s-[uU]|--user)"
_USER = r"[\w.@-]+"
_PASSWORD_FLAG = re.compile(rf"(?:{_LOGIN_COMMAND}[^&;|\n]*[\s\"']-[pPaw]|^-p=)[\s=\"',]*\Z")  # Not `mkdir -p`.
_IDENTIFIED_BY = re.compile(r"(?i:identified (?:with \w+ )?by [\"']|user \S+ identified by )\Z|IDENTIFIED BY \Z")
_FIXED_STARTS = ("Bearer ", "?key=", "&key=", "--key ", "--key=")
_USER_JOINTS = (":", "/", ',"', ', "', ",'", ", '")
_AFTER_A_USER = re.compile(
    rf"(?:-u|--user)[\s=\"',]*{_USER}:\Z"
    r"|(?<![\w:])[\w.*-]+:(?:\d+|\*):[\w.*-]+:[\w.*-]+:\Z"  # A line of .pgpass
    rf"|(?i:auth(?:\.basic)?|login|credentials?|/password)\W{{1,6}}{_USER}(?:[:/]|[\"'], ?[\"'])\Z"
    rf"|(?:sqlplus|expdp|impdp|jdbc:oracle)\b.*[\s:]{_USER}/\Z"
)
_USER_AND_GROUP = re.compile(r"(?:docker|podman) (?:run|exec|compose)\b(?!.*curl).*(?:-u|--user)[ =]\w+:\Z")
_BEFORE_AN_AT = re.compile(r"(?://[^\s/:@]*|[\w.-](?<!mailto)(?<!email)):\Z|https?://\Z")
_JSON_MEMBER = re.compile(r'"(\w+)": ?"\Z')
_VALUE_FIELD = re.compile(r"(?i)\bvalue\W{1,4}\Z")
_NAME_FIELD = re.compile(r"(?i)[\"']?,?\s*[\"']?(?:name|key)\W{1,4}([\w.-]+)")


def stands_as_credential(before: str, after: str) -> bool:
    """Tell whether the word between these two texts is a credential."""
    if _VALUE_GOES_ON.match(after):
        return False
    if after.startswith("@") and _BEFORE_AN_AT.search(before[-60:]):
        return True
    if before.endswith(_USER_JOINTS) and _follows_user(before, after):
        return True
    if "-" in before[-8:] and _PASSWORD_FLAG.search(before):
        return not after.startswith(":")
    if before.endswith(_FIXED_STARTS) or ("by " in before[-4:].lower() and _IDENTIFIED_BY.search(before)):
        return True
    if before[-1:].isalnum():
        return False
    name_field = _NAME_FIELD.match(after)
    if name_field and _VALUE_FIELD.search(before) and names_credential(name_field[1]):
        return True
    member = _JSON_MEMBER.search(before[-40:])
    if member and not re.fullmatch(_LINKING_WORD, member[1].lower()):  # In the commonest case, one name decides.
        return names_credential(member[1])
    names = (name for name in _NAME.finditer(before) if names_credential(name[0].strip("-0123456789")))
    return any(_is_value_of(name, before, after) for name in names)


def _follows_user(before: str, after: str) -> bool:
    if before.endswith(":") and re.match(r"[\"']? ?\| ?(sudo )?chpasswd", after):
        return True
    return bool(_AFTER_A_USER.search(before)) and not _USER_AND_GROUP.search(before)


def _is_value_of(name: re.Match[str], before: str, after: str) -> bool:
    """Tell whether the word that follows `before` is the value of a name within `before`."""
    joint = before[name.end() :]
    if name[0].startswith("-") and _NEXT_ARGUMENT.fullmatch(joint):
        return True
    if _ASSIGNMENT.fullmatch(joint):
        if name[0].lower() == "auth" and "(" in joint:  # A pair follows, in which the user comes first.
            return False
        if "\n" in joint or joint.strip() == "|":  # The next line or cell may be about something else.
            return bool(_VALUE_ENDS.match(after)) and not _KEY_ENDS.match(after)
        return True
    if _MAYBE_PROSE.fullmatch(joint):
        return bool(_VALUE_ENDS.match(after))
    if joint in (",", ";") and before.endswith("\n", 0, name.start()):  # A row of names and values in CSV.
        return after[:1] in ("", "\r", "\n", '"')
    # As in define("PASSWORD", "x") and in [["PASSWORD", "x"]].
    return bool(_NEXT_ARGUMENT.fullmatch(joint) and _CALL_OR_PAIR.search(before, 0, name.start()))
