"""A HistFactory XML configuration as a pyhf workspace, with hist2workspace's yields and pyhf's constraints."""

from __future__ import annotations

import warnings
from collections import defaultdict
from typing import Any

from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading
from fitgraph.formats.histfactory.documents import FORMAT_VERSION
from fitgraph.formats.histfactory.xml_elements import Element, parsed_xml
from fitgraph.formats.histfactory.xml_files import Files, Histogram
from fitgraph.likelihood.histfactory.axes import Axis, axis_with
from fitgraph.model.data.columns import list_names

Json = dict[str, Any]
# Each way in which hist2workspace and pyhf read the files differently, with the names that it concerns.
Differences = defaultdict[str, dict[str, None]]

_MODIFIERS = ("OverallSys", "NormFactor", "HistoSys", "StatError", "ShapeSys", "ShapeFactor")
# The fixed factor on samples that do not share the luminosity's uncertainty.
_NOMINAL_LUMI = "nominal_lumi"

_BY_THEORY = (
    "A sample is multiplied by the parameter lumi unless its NormalizeByTheory is False, as by hist2workspace. "
    'pyhf does that only for NormalizeByTheory="True".'
)
_NOT_BY_THEORY = (
    "A sample whose NormalizeByTheory is False is multiplied by the measurement's Lumi, as by hist2workspace, "
    f"through the fixed factor {_NOMINAL_LUMI}. pyhf leaves it unscaled."
)
_NO_LUMI_ERROR = (
    "A sample whose NormalizeByTheory is False does not have the luminosity's uncertainty, as in pyhf. "
    "hist2workspace 6.40 gives it to every sample."
)
_SHADOWED = "A histogram is read from its HistoPath, as by hist2workspace. pyhf takes the one at the top of the file."
_ERRORS_FILE = "A StatError's histogram is read from its InputFile, as by hist2workspace. pyhf ignores that attribute."
_PREFIXED = "A ParamSetting applies to a NormFactor named alpha_..., as in hist2workspace. pyhf misses it."
_UNPREFIXED = "A ParamSetting applies to a systematic named without alpha_, as in pyhf. hist2workspace skips the name."
_STAT_ERRORS = (
    "A channel's StatError has a Gaussian constraint in every bin, as in pyhf. "
    "hist2workspace follows the StatErrorConfig, by default Poisson and without the errors below 5%."
)
_SHAPE_ERRORS = "A ShapeSys with no ConstraintType has a Poisson constraint, as in pyhf. hist2workspace has a Gaussian."


def document_from_xml(content: sources.Content, axes: dict[str, list[Axis]] | None = None) -> Json:
    """`axes` is filled with those of each channel's data, for which the document has no place."""
    top = parsed_xml(content.data, content.label)
    if top.tag != "Combination":
        raise top.error("This is not a top-level HistFactory file. Give the one whose root is <Combination>.")
    for tag in "Input", "Measurement":
        if not top.take(tag):
            raise top.error(f"There is no <{tag}>.")
    roots = {content.label: top}
    with Files(content.path) as files:
        reader = _ChannelReader(files)
        for element in top.take("Input"):
            if element.text:
                label, root = _channel_file(element, files)
                if roots.setdefault(label, root) is not root:
                    raise element.error(f"{label} is listed twice.")
                reader.read(root)
    if axes is not None:
        axes.update(reader.axes)
    measurements = [_measurement(element, reader) for element in top.take("Measurement")]
    reader.apply_luminosity([each["config"]["parameters"] for each in measurements])
    document = {
        "channels": reader.channels,
        "observations": reader.observations,
        "measurements": measurements,
        "version": FORMAT_VERSION,
    }
    ignored = {label: ", ".join(dict.fromkeys(root.ignored())) for label, root in roots.items()}
    remarks = [f"{what} This concerns {list_names(list(names))}." for what, names in reader.differences.items()]
    if listed := "; ".join(f"{names} in {label}" for label, names in ignored.items() if names):
        remarks.append(f"These are ignored, as they are by pyhf: {listed}.")
    if remarks:
        warnings.warn("\n".join(remarks), FitgraphWarning, stacklevel=4)
    return document


def _channel_file(element: Element, files: Files) -> tuple[str, Element]:
    try:
        path = files.channel_file(element.text)
        with reading(path, "XML"):
            data = sources.file_bytes(path)
    except InputError as error:
        raise element.error(error) from None
    root = parsed_xml(data, f"'{path}'")
    if root.tag != "Channel":
        raise root.error("The root of an <Input> file must be <Channel>.")
    return f"'{path}'", root


def _asks_for_gaussians(channel: Element) -> bool:
    """Whether its StatErrorConfig says what pyhf does in any case."""
    config = next((child for child in channel.children if child.tag == "StatErrorConfig"), None)
    if config is None or config.get("ConstraintType", "") not in ("Gaussian", "Gauss"):
        return False
    if not config.get("RelErrorThreshold", "") or config.number("RelErrorThreshold"):
        return False
    channel.take("StatErrorConfig", most=1)
    return True


class _ChannelReader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.channels: list[Json] = []
        self.observations: list[Json] = []
        self.axes: dict[str, list[Axis]] = {}
        self.settings: dict[str, Json] = {}
        self.systematics: set[str] = set()
        self.differences: Differences = defaultdict(dict)
        # The samples to which pyhf gives no luminosity, and whether ROOT normalises each by theory.
        self._without_lumi: list[tuple[Json, bool]] = []

    def read(self, channel: Element) -> None:
        name, file, folder = channel.get("Name"), channel.get("InputFile", ""), channel.get("HistoPath", "")
        data = channel.take("Data", most=1)
        if not data:
            raise channel.error("There is no <Data>, so the channel has no observation.")
        observed = self._histogram(data[0], data[0].get("InputFile", file), folder)
        self.axes[name] = [axis_with(each.edges, title=each.title) for each in observed.axes]
        self.observations.append({"name": name, "data": observed.contents.tolist()})
        samples = [self._sample(each, name, each.get("InputFile", file), folder) for each in channel.take("Sample")]
        self.channels.append({"name": name, "samples": samples})
        has_errors = any(each["type"] == "staterror" for sample in samples for each in sample["modifiers"])
        if not _asks_for_gaussians(channel) and has_errors:
            self.differences[_STAT_ERRORS][name] = None

    def apply_luminosity(self, measurements: list[list[Json]]) -> None:
        """ROOT multiplies every sample by Lumi. A factor that is fixed at 1 is left out, as pyhf leaves it."""
        lumis = [settings[0] for settings in measurements]
        is_scaled = any(each["auxdata"] != [1] for each in lumis)
        floats = any(each["sigmas"] != [0] and not each.get("fixed") for each in lumis)
        matters = floats or any(each["inits"] != [1] for each in lumis)
        for sample, by_theory in self._without_lumi:
            if by_theory and matters:
                sample["modifiers"].append({"name": "lumi", "type": "lumi", "data": None})
                self.differences[_BY_THEORY][sample["name"]] = None
            elif not by_theory and is_scaled:
                sample["modifiers"].append({"name": _NOMINAL_LUMI, "type": "normfactor", "data": None})
                self.differences[_NOT_BY_THEORY][sample["name"]] = None
            if not by_theory and floats:
                self.differences[_NO_LUMI_ERROR][sample["name"]] = None
        if _NOT_BY_THEORY in self.differences:
            for settings, lumi in zip(measurements, lumis, strict=True):
                (value,) = lumi["auxdata"]
                settings.append({"name": _NOMINAL_LUMI, "inits": [value], "bounds": [[0.0, 2 * value]], "fixed": True})

    def _histogram(self, element: Element, file: str, folder: str, suffix: str = "") -> Histogram:
        folder, name = element.get(f"HistoPath{suffix}", folder), element.get(f"HistoName{suffix}")
        if not file:
            raise element.error(f"No InputFile is given for the histogram '{name}'.")
        try:
            found = self._files.histogram(file, folder, name)
        except InputError as error:
            raise element.error(error) from None
        if found.shadowed:
            self.differences[_SHADOWED][f"{folder.strip('/')}/{name}"] = None
        return found

    def _sample(self, sample: Element, channel: str, file: str, folder: str) -> Json:
        nominal, folder = self._histogram(sample, file, folder), sample.get("HistoPath", folder)
        if (by_theory := sample.get("NormalizeByTheory", "true")).lower() not in ("true", "false"):
            raise sample.error(f"NormalizeByTheory must be True or False, not {by_theory!r:.60}.")
        found: list[tuple[str, str, Any]] = [("lumi", "lumi", None)] if by_theory == "True" else []
        for element in sample.take(*_MODIFIERS):
            if element.tag != "StatError":
                found.append((element.get("Name"), *self._modifier(element, file, folder, nominal)))
            elif element.flag("Activate", None):
                errors = nominal.errors
                if element.get("HistoName", ""):
                    # ROOT has the first attribute, and pyhf the second.
                    own_file = element.get("InputFile", "") or element.get("HistoFile", file)
                    errors = self._absolute(element, own_file, folder, nominal)
                    if own_file != element.get("HistoFile", file):
                        self.differences[_ERRORS_FILE][sample.get("Name")] = None
                found.append((f"staterror_{channel}", "staterror", errors.tolist()))
        self.systematics.update(name for name, kind, _ in found if kind in ("normsys", "histosys"))
        modifiers = [{"name": name, "type": kind, "data": data} for name, kind, data in found]
        content = {"name": sample.get("Name"), "data": nominal.contents.tolist(), "modifiers": modifiers}
        if by_theory != "True":
            self._without_lumi.append((content, by_theory.lower() == "true"))
        return content

    def _modifier(self, element: Element, file: str, folder: str, nominal: Histogram) -> tuple[str, Any]:
        match element.tag:
            case "OverallSys":
                return "normsys", {"lo": element.number("Low"), "hi": element.number("High")}
            case "HistoSys":
                low, high = (
                    self._histogram(element, element.get(f"HistoFile{end}", file), folder, end).contents.tolist()
                    for end in ("Low", "High")
                )
                return "histosys", {"lo_data": low, "hi_data": high}
            case "ShapeSys":
                if not (constraint := element.get("ConstraintType", "")):
                    self.differences[_SHAPE_ERRORS][element.get("Name")] = None
                elif constraint not in ("Poisson", "Pois"):
                    element.ignore("ConstraintType")
                return "shapesys", self._absolute(element, element.get("InputFile", file), folder, nominal).tolist()
            case "NormFactor":
                self._add_setting(element)
        return element.tag.lower(), None

    def _absolute(self, element: Element, file: str, folder: str, nominal: Histogram) -> Any:
        """Histograms of errors hold relative ones."""
        relative = self._histogram(element, file, folder).contents
        if len(relative) != len(nominal.contents):
            raise element.error(f"Its histogram has {len(relative)} bins, and the sample has {len(nominal.contents)}.")
        return relative * nominal.contents

    def _add_setting(self, element: Element) -> None:
        name, bounds = element.get("Name"), [[element.number("Low"), element.number("High")]]
        setting = {"name": name, "bounds": bounds, "inits": [element.number("Val")], **_fixed(element)}
        known = self.settings.setdefault(name, setting)
        if {"fixed": False} | known != {"fixed": False} | setting:
            raise element.error(f"Its Val, Low, High or Const differs from an earlier NormFactor's: {known}.")


def _fixed(element: Element) -> Json:
    return {"fixed": element.flag("Const")} if element.get("Const", "") else {}


def _measurement(element: Element, reader: _ChannelReader) -> Json:
    factors, differences = reader.settings, reader.differences
    lumi = element.number("Lumi")
    width = lumi * element.number("LumiRelErr")
    bounds = [[lumi - 5 * width, lumi + 5 * width]]
    settings = {"lumi": {"name": "lumi", "auxdata": [lumi], "bounds": bounds, "inits": [lumi], "sigmas": [width]}}
    settings |= factors
    for setting in element.take("ParamSetting"):
        changes = _fixed(setting) | ({"inits": [setting.number("Val")]} if setting.get("Val", "") else {})
        for given in setting.text.split():
            if given.startswith("gamma_"):
                raise setting.error(f"One bin's factor, '{given}', cannot be set here. Fix it in the fit instead.")
            name = "lumi" if given == "Lumi" else given if given in factors else given.removeprefix("alpha_")
            if given in factors and given.startswith("alpha_"):
                differences[_PREFIXED][given] = None
            elif name == given and given in reader.systematics:
                differences[_UNPREFIXED][given] = None
            # pyhf moves each but the luminosity to the end, and patches address them by position.
            known = settings[name] if name == "lumi" else settings.pop(name, {"name": name})
            settings[name] = known | changes
    poi = element.take("POI", most=1)
    if not poi:
        raise element.error("There is no <POI>.")
    return {"name": element.get("Name"), "config": {"poi": poi[0].text, "parameters": list(settings.values())}}
