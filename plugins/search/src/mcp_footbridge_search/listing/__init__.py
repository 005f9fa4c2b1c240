"""Puts the tools' signatures into the list, for `[search] signatures`.

`tools` makes the list, and `budget` shares its bytes among the descriptions, each of which is a `page`. `shared` finds
the arguments that a page says once, `hints` picks a few words of explanation, and `usage` counts the tools' uses.
"""
