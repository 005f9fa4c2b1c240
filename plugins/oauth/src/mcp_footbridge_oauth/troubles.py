"""Why there is no usable token."""


class Trouble(Exception):
    """The message says what to do."""


class Passing(Trouble):
    """It will be over once the person has signed in, or the authorization server is back."""


class SignInNeeded(Passing):
    pass


class Spent(Trouble):
    """The refresh token will never work again."""
