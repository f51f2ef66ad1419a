"""`recommend`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.cli.options import Jobs, Json, Kept, Reader, Recall, Rows, Seed, or_exact, reads_files
from nearkin.cli.printing import check_name, check_outputs, save_model, say, write_rows


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text)


def _setting(metavar: str, text: str, *flags: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, rich_help_panel="Settings (chosen for you by default)"
    )


def _tell_scores(model: Any) -> None:
    if model.rating_:
        say(f"A rating above {model.liked_above_:g} counts as a like.")
    if (choice := model.ranking_).score is not None:
        say(f"nDCG@10 is {choice.score:.3f} on held-out likes. Popular items score {choice.baseline:.3f}.")


@reads_files
def recommend(
    reader: Reader,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A table with a row for each interaction, or a model from --save."
        ),
    ],
    user: Annotated[str | None, _column("The users' ids. By default, it is told from its name.")] = None,
    item: Annotated[str | None, _column("The items' ids, likewise.")] = None,
    rating: Annotated[
        str | None, _column("The ratings, or none. By default, a column called rating or stars.")
    ] = None,
    users: Annotated[
        list[str] | None, typer.Option("--for", metavar="USER", help="Only this user, not all. Repeatable.")
    ] = None,
    history: Annotated[
        list[str] | None,
        typer.Option("--liked", metavar="ITEM", help="For someone who likes this. Repeatable."),
    ] = None,
    similar: Annotated[
        list[str] | None,
        typer.Option("--similar-to", metavar="ITEM", help="Instead, list the items like this one."),
    ] = None,
    n: Annotated[int, typer.Option("--top", "-n", metavar="N", min=1, help="Items for each user.")] = 10,
    explain: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=100, show_default=False, help="Add the N liked items that count most."
        ),
    ] = 0,
    output: Rows = None,
    save: Kept = None,
    k: Annotated[int | None, _setting("K", "How many neighbours.", "--neighbors", "-k")] = None,
    based_on: Annotated[str, _setting("NAME", "item or user.")] = "auto",
    similarity: Annotated[str, _setting("NAME", "cosine, pearson or jaccard.")] = "auto",
    weights: Annotated[str, _setting("NAME", "joint or similarity.")] = "auto",
    shrinkage: Annotated[
        float | None, _setting("NUMBER", "Discounts similarities that rest on little.")
    ] = None,
    min_support: Annotated[int, _setting("N", "The least that a similarity must rest on.")] = 1,
    seed: Seed = 0,
    recall: Recall = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Recommend items that each user has not seen, from what similar users liked.

    Examples:
      nearkin recommend ratings.csv --user userId --item movieId --save films.nk -o top.csv
      nearkin recommend films.nk --for 42 --explain 3
      nearkin recommend films.nk --liked 260 --liked 1196 -n 5
    """
    from nearkin.recommending.recommender import Recommender
    from nearkin.tasks import recommending
    from nearkin.tasks.opening import is_model, open_model

    check_name(save, "a model", ".nk")
    check_outputs([output, save], data)
    if similar and (users or history or explain):
        raise typer.BadParameter(
            "it does not go with --for, --liked or --explain.", param_hint="--similar-to"
        )
    settings: dict[str, Any] = {"based_on": based_on, "similarity": similarity, "weights": weights}
    settings |= {
        "n_neighbors": "auto" if k is None else k,
        "shrinkage": "auto" if shrinkage is None else shrinkage,
    }
    if not is_model(data):
        model = Recommender(
            **settings, min_support=min_support, random_state=seed, n_jobs=jobs, recall=or_exact(recall)
        )
        recommending.fit_file(model, data, reader(data), {"user": user, "item": item, "rating": rating})
        _tell_scores(model)
    elif user or item or rating or min_support != 1 or set(settings.values()) != {"auto"}:
        raise typer.BadParameter(
            "a saved model has its own columns and settings. To choose users, pass --for."
        )
    else:
        model = open_model(Path(data), jobs, ("Recommender",))
    if similar:
        frames = recommending.similar_to(model, similar, n)
    else:
        frames = recommending.recommendations(model, users, history, n, explain)
    write_rows(frames, output, as_json)
    save_model(model, save)
