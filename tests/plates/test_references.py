import pytest

from tests.harness import cli


@pytest.fixture
def check(tmp_path):
    def check(cameras, *settings, roads=None, status=0):
        for name, text in (("cameras", cameras), ("roads", roads)):
            if text:
                (tmp_path / f"{name}.csv").write_text(text)
                settings += (f"plates.{name}={tmp_path / name}.csv",)
        return cli("check", *(f"--set={each}" for each in settings), status=status).err

    return check


@pytest.mark.parametrize("roads", [None, "from,to,min_seconds\n"])
@pytest.mark.parametrize(
    ("cameras", "cause"),
    [
        ("camera,chainage_m\nA,0\nB,900", "gives no camera a lon and lat"),
        ("camera,lon,lat\nA,116,39\nB,116,39\nC,,", "has only one position"),
    ],
)
def test_tables_that_give_no_least_time_are_refused(check, cameras, cause, roads):
    assert f"cameras.csv {cause}" in check(cameras, roads=roads, status=2)


def test_a_road_or_two_positions_are_enough(check):
    assert "roads (1 rows)" in check("camera,chainage_m\nA,0\nB,900", roads="from,to,min_seconds\nA,B,60")
    assert "cameras (2 rows)" in check("camera,GPS_Lon,GPS_Lat\nA,116,39\nB,117,39")
    mends = "plates.fields.cameras.lon=E", "plates.fields.cameras.lat=N"
    assert "cameras (2 rows)" in check("camera,E,N\nA,116,39\nB,117,39", *mends)
