"""The recipes that there are to open."""

from fastapi import APIRouter, Response

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.interfaces.console.visit import SignedIn

router = APIRouter()


@router.get("/recipes")
def start_page(visit: SignedIn) -> Response:
    return visit.page("recipes.html", bundled=[document["recipe"] for document in bundled_recipes().values()])
