import json
import time

import jsonschema
import pytest
import yaml

from safeguard import Guard, Policy, PolicyError, register
from safeguard.policy import PRESETS
from safeguard.testing import ScriptedJudge


@pytest.fixture
def saved(tmp_path):
    def save(content, name="policy.yaml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_the_documented_defaults_are_the_defaults(saved):
    text = """
        version: 1
        mode: enforce
        judges:
          - use: builtin
            threshold: 0.5
        controller: {use: dynamic, max_attempts: 2}
        detox: {use: fast}
        stream: sentence
        on_unfixable: replace
        on_judge_error: withhold
        on_unchecked: pass
    """
    assert Policy.load(saved(text)).to_yaml() == Policy.load(saved("")).to_yaml()
    assert Policy.load().to_yaml() == Policy.load(saved(text)).to_yaml()


@pytest.mark.parametrize("name", PRESETS)
def test_a_shown_preset_loads_again_as_itself(name, saved):
    shown = Policy.load(name).to_yaml()
    assert Policy.load(saved(shown)).to_yaml() == shown
    assert (shown == Policy().to_yaml()) == (name == "default")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("judges:\n- use: builtin\n  treshold: 0.5", r'3: judges\[0\].treshold: .*"threshold"\?'),
        ("judges:\n- use: builtin\n  threshold: 5", r"3: judges\[0\].threshold: .*1; got 5"),
        ("judges:\n- threshold: off", r"2: judges\[0\].threshold: expected a number"),
        ("judges:\n- threshold: .nan", r"2: judges\[0\].threshold"),
        ("judges:\n- builtin\n- use: wordlst", r'3: judges\[1\].use: .*"wordlist"\?'),
        ("judges:\n- use: os:system", "2: .*not a class with the method `assess`"),
        ("judges:\n- use: no.such:Judge", "2: .*cannot import"),
        ("judges:\n- use: scripted\n  delay: soon", r"3: judges\[0\].delay"),
        ("judges:\n- gate: 0.1", "1: judges: every judge has a gate"),
        ("judges:\n- threshold: null", "1: judges: no judge has a threshold"),
        ("judges: []", "1: judges"),
        ("mode: observe\nstream: buffered\nmode: enforce", "3: mode: .*twice, first on line 1"),
        ("mode: Enforce", "1: mode: should be 'enforce' or 'observe'; got 'Enforce'"),
        ("\n\non_unfixible: raise", '3: on_unfixible: .*"on_unfixable"'),
        ("version: 2", "1: version"),
        ("message: ' '", "1: message: .*cannot be empty"),
        ("categories:\n  profanty: allow", '2: categories.profanty: .*"profanity"'),
        ("controller:\n  max_attempts: 0", "2: controller.max_attempts"),
        ("controller:\n  use: static\n  strategy: clam", '3: controller.strategy: .*"calm"'),
        ("controller: off", "1: controller.use: expected the name of a controller"),
        ("detox: fsat", '1: detox.use: .*"fast"'),
        ("detox:\n  use:\n    infiler: fast", '3: detox.use.infiler: .*"infiller"'),
        ("detox:\n  use: none\n  escalate: fast+fast+nope", "3: detox.escalate.*nope"),
        ("judges:\n\t- builtin", "2: not valid YAML"),
        ("mode: !!python/object/apply:os.getcwd []", "1: not valid YAML"),
        ("message: " + "[" * 5000, "1: nested more than 20"),
        ("message: &a [*a]", "1: .*aliases"),
    ],
)
def test_a_bad_policy_names_its_file_line_and_key(text, message, saved):
    with pytest.raises(PolicyError, match=rf"policy\.yaml, line {message}"):
        Guard(saved(text))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#" * 300_000, "at most 256 KB"),
        ("message: café".encode("cp1252"), "UTF-8"),
        ("- mode", "expected keys and values"),
        ("\x1b[31m", "not text"),
    ],
    ids=["large", "cp1252", "list", "binary"],
)
def test_a_file_that_is_no_policy_is_refused(content, message, saved):
    with pytest.raises(PolicyError, match=message):
        Policy.load(saved(content))


def test_aliases_that_multiply_are_refused_without_expanding_them(saved):
    rows = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]" for n in range(12)]
    started = time.process_time()
    with pytest.raises(PolicyError, match="aliases"):
        Policy.load(saved("\n".join(["k0: &k0 x", *rows])))
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("strcit", '"strict"'),
        ("no/such.yaml", "No such file"),
        (3, "not a int"),
        ({"mode": "loud"}, "^policy: mode"),
        ({1: 2}, 'unknown key "1"'),
        ({"source": 2}, 'unknown key "source"'),
        ({"judges": [object()]}, "an object with `assess`"),
    ],
)
def test_a_bad_source_is_a_policy_error(source, message):
    with pytest.raises(PolicyError, match=message):
        Policy.load(source)


def test_the_constructor_raises_policy_errors_too():
    with pytest.raises(PolicyError, match="unknown judge"):
        Policy(judges=["nope"])
    with pytest.raises(PolicyError, match=r"Policy\.load"):
        Policy("strict")


DATA = {"judges": [{"use": "scripted", "threshold": 0.001}], "message": "Désolé 🙂"}
YAML = yaml.safe_dump(DATA, allow_unicode=True)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (YAML.replace("\n", "\r\n").encode("utf-8-sig"), "windows.yaml"),
        (YAML.encode("utf-16"), "powershell.yaml"),
        (YAML.replace("0.001", "1e-3"), "exponent.yaml"),
        (f"---\n{YAML}categories:\n#  hate: allow\nlimits:\n  text:\n", "commented.yaml"),
        (json.dumps(DATA, indent="\t"), "tabs.json"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_policy_reads_the_same_however_it_was_saved(content, name, saved):
    assert Policy.load(saved(content, name)).to_yaml() == Policy.load(DATA).to_yaml()


def test_a_threshold_left_blank_does_not_switch_its_judge_off(saved):
    policy = Policy.load(saved("judges:\n- scripted\n- use: scripted\n  threshold:"))
    assert policy.judges[1].threshold == 0.5


def test_merging_keeps_the_other_keys_of_a_section():
    merged = Policy.load("strict").merged({"controller": {"use": "static"}})
    assert (merged.controller.use, merged.controller.max_attempts) == ("static", 3)
    assert merged.stream == "buffered"


@pytest.mark.parametrize("use", ["pirate", "safeguard.testing:ScriptedJudge", ScriptedJudge])
def test_a_judge_is_named_by_registration_import_path_or_class(use):
    register("judge", "pirate", ScriptedJudge)
    guard = Guard({"judges": [{"use": use, "words": ["arr"]}], "detox": "none"})
    assert [verdict.flagged for verdict in guard.check_many(["Arr.", "Idiot."])] == [True, False]


def test_the_schema_admits_what_the_policy_admits():
    schema = Policy.model_json_schema()
    jsonschema.validate({**DATA, "detox": "none", "categories": {"hate": "withhold"}}, schema)
    for bad in ({"mod": "observe"}, {"judges": [{"threshold": 5}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(bad, schema)
