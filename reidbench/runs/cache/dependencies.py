def PluginCode(*_: object) -> None:  # moved: drop it
    return None
