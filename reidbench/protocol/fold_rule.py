"""The rule that one trained model may not serve several folds."""

from collections.abc import Hashable, Sequence

from reidbench.errors import UserError


def shares_a_model(models: Sequence[Hashable]) -> bool:
    """`models` holds a digest, or any other identifier, of the trained model that serves each fold."""
    return len(set(models)) < len(models)


def refuse_shared_model(models: Sequence[Hashable], protocol_name: str, unseen: bool) -> None:
    """`unseen` is the user's statement that the model never saw this data set."""
    if shares_a_model(models) and not unseen:
        raise UserError(
            f"One trained model cannot be scored on several folds of {protocol_name}, because the people who "
            "train one fold are tested in the others. Choose one of these:\n"
            "  - Give each fold its own model: put {fold} in the file's name, as in 'trial_{fold}.pt'. "
            "`evaluate` takes a function from the fold's number to its model.\n"
            "  - Score only the fold that the model was trained on, with --fold N (fold=N in Python).\n"
            "  - If the model never saw this data set, say so with --unseen (unseen=True in Python)."
        )
