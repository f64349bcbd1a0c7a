"""Decoding EPCs, and naming tags in EPCIS."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.accuracy.rfid_real import rows_of
from stormsift.rfid.epcis import tag_uri
from stormsift.rfid.gs1 import decode
from tests.harness import cli

SGTIN = "3074257BF7194E4000001A85"


@pytest.mark.parametrize(
    ("epc", "expected", "element_string"),
    [
        (SGTIN, "sgtin-96:3.0614141.812345.6789", "(01)80614141123458(21)6789"),
        ("3174257BF4499602D2000000", "sscc-96:3.0614141.1234567890", "(00)106141412345678908"),
        ("3374257BF40C0E400000162E", "grai-96:3.0614141.12345.5678", "(8003)006141411234525678"),
        ("3474257BF40000000000162E", "giai-96:3.0614141.5678", "(8004)06141415678"),
    ],
)
def test_each_scheme_is_decoded(epc, expected, element_string):
    identity = decode(epc)
    assert (identity.tag_uri, identity.element_string) == (f"urn:epc:tag:{expected}", element_string)


def test_published_vectors(real_data):
    vectors = rows_of(real_data / "rfid" / "epc_vectors.csv")
    assert len(vectors) > 30
    for row in vectors:
        identity = decode(row["hex"])
        found = (identity.tag_uri, identity.uri, identity.element_string) if identity else ("", "", "")
        assert found == (row["tag_uri"], row["pure_uri"], row["gs1_element_string"])


@pytest.mark.parametrize(
    ("epc", "uri"),
    [
        (f"b'{SGTIN.lower()}'", "urn:epc:id:sgtin:0614141.812345.6789"),
        (f"3000{SGTIN}", f"urn:epc:raw:112.x3000{SGTIN}"),
        (SGTIN[:20], f"urn:epc:raw:80.x{SGTIN[:20]}"),
        ("30" + "F" * 22, "urn:epc:raw:96.x30" + "F" * 22),
        ("urn:epc:id:sscc:0614141.1234567890", "urn:epc:id:sscc:0614141.1234567890"),
        ('bib "7" 号', "urn:stormsift:tag:bib%20%227%22%20%E5%8F%B7"),
    ],
)
def test_a_tags_name_in_epcis(epc, uri):
    assert tag_uri(epc) == uri


@settings(max_examples=300)
@given(header=st.sampled_from(["30", "31", "33", "34", "36", "37", "38"]), body=st.binary(min_size=25, max_size=25))
def test_any_bits_behind_a_gs1_header_give_a_uri(header, body):
    digits = {"36": 52, "37": 44, "38": 52}.get(header, 24)
    uri = tag_uri((header + body.hex())[:digits])
    assert uri.startswith("urn:epc:")
    assert all("!" <= letter <= "~" and letter not in '"<>' for letter in uri), uri


def test_the_epc_command_passes_other_tags_through():
    rows = cli("epc", SGTIN, "E280", "--format", "jsonl").rows
    assert [(row["epc"], row["scheme"]) for row in rows] == [(SGTIN, "sgtin-96"), ("E280", None)]
