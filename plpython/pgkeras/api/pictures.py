"""keras.image_info."""

from pgkeras.db.boundary import sql_function
from pgkeras.db.pictures import facts_of


@sql_function(needs="predict")
def image_info(image: bytes) -> tuple[object, ...] | None:
    (facts,) = facts_of([image])
    return facts and tuple(facts)
