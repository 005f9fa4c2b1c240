"""The password within a larger value is found, so that it is masked when a server echoes it alone."""

import pytest

from mcp_footbridge_secrets_env.extract import command_secrets, value_secrets


@pytest.mark.parametrize(
    ("name", "value", "password"),
    [
        ("DB_LOGIN", "app/hunter", "hunter"),
        ("NEO4J_AUTH", "neo4j/hunter", "hunter"),
        ("DB", "Password=hunter;Server=x", "hunter"),
        ("DB", "host=db password=hunter", "hunter"),
        ("DB", "postgres://app:hun%40ter@db/shop", "hun@ter"),
        ("CREDENTIALS", '{"password": "hun\\"ter"}', 'hun"ter'),
        ("JAVA_OPTS", "-Xmx1g -Ddb.password=hunter", "hunter"),
    ],
)
def test_a_password_within_a_variable(name, value, password):
    assert password in value_secrets(name, value)


@pytest.mark.parametrize("value", ["acme/shop", "postgres://app@db/shop", "mongodb://db/shop?authSource=admin"])
def test_data_holds_no_secret(value):
    assert value_secrets("TARGET", value) == []


@pytest.mark.parametrize("words", [["-phunter2"], ["-u", "app:hunter2"], ["--credentials", "app:hunter2"]])
def test_a_password_within_a_command(words):
    assert "hunter2" in command_secrets(["server", *words])


def test_an_id_among_the_arguments_is_not_guessed_to_be_a_secret():
    assert command_secrets(["server", "--sheet", "1BxiMVs0XRA5nFMdKvBdBZjgm"]) == []
