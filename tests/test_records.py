import pytest
from pydantic import Field

from skillbench.records import FrozenModel


class RenamedModel(FrozenModel):
    directory: str = Field(alias="folder")


def test_renamed_field_is_stored_under_its_alias():
    assert RenamedModel(directory="a").model_dump() == {"folder": "a"}
    assert RenamedModel.model_validate({"folder": "a"}).directory == "a"


def test_model_copy_rejects_key_that_is_not_a_field_name():
    model = RenamedModel(directory="a")
    assert model.model_copy(update={"directory": "b"}).directory == "b"
    with pytest.raises(TypeError, match="RenamedModel has no field 'folder'"):
        model.model_copy(update={"folder": "b"})
