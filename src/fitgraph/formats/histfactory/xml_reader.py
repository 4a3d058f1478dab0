"""A HistFactory XML configuration as the pyhf workspace that `pyhf xml2json` makes of it."""

from __future__ import annotations

import warnings
from typing import Any

from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading
from fitgraph.formats.histfactory.documents import FORMAT_VERSION
from fitgraph.formats.histfactory.xml_elements import Element, parsed_xml
from fitgraph.formats.histfactory.xml_files import Files, Histogram

Json = dict[str, Any]

_MODIFIERS = ("OverallSys", "NormFactor", "HistoSys", "StatError", "ShapeSys", "ShapeFactor")


def document_from_xml(content: sources.Content) -> Json:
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
    document = {
        "channels": reader.channels,
        "observations": reader.observations,
        "measurements": [_measurement(element, reader.settings) for element in top.take("Measurement")],
        "version": FORMAT_VERSION,
    }
    ignored = {label: ", ".join(dict.fromkeys(root.ignored())) for label, root in roots.items()}
    if listed := "; ".join(f"{names} in {label}" for label, names in ignored.items() if names):
        warnings.warn(f"These are ignored, as they are by pyhf: {listed}.", FitgraphWarning, stacklevel=4)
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


class _ChannelReader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.channels: list[Json] = []
        self.observations: list[Json] = []
        self.settings: dict[str, Json] = {}

    def read(self, channel: Element) -> None:
        name, file, folder = channel.get("Name"), channel.get("InputFile", ""), channel.get("HistoPath", "")
        data = channel.take("Data", most=1)
        if not data:
            raise channel.error("There is no <Data>, so the channel has no observation.")
        observed = self._histogram(data[0], data[0].get("InputFile", file), folder)
        self.observations.append({"name": name, "data": observed.contents.tolist()})
        samples = [self._sample(each, name, each.get("InputFile", file), folder) for each in channel.take("Sample")]
        self.channels.append({"name": name, "samples": samples})

    def _histogram(self, element: Element, file: str, folder: str = "", suffix: str = "") -> Histogram:
        folder, name = element.get(f"HistoPath{suffix}", folder), element.get(f"HistoName{suffix}")
        if not file:
            raise element.error(f"No InputFile is given for the histogram '{name}'.")
        try:
            found = self._files.histogram(file, folder, name)
        except InputError as error:
            raise element.error(error) from None
        if found.shadowed:
            message = f"'{name}' is read from the top of '{file}', as by pyhf: its HistoPath '{folder}' is ignored."
            warnings.warn(message, FitgraphWarning, stacklevel=2)
        return found

    def _sample(self, sample: Element, channel: str, file: str, folder: str) -> Json:
        nominal = self._histogram(sample, file, folder)
        found: list[tuple[str, str, Any]] = [("lumi", "lumi", None)] if sample.flag("NormalizeByTheory") else []
        for element in sample.take(*_MODIFIERS):
            if element.tag != "StatError":
                found.append((element.get("Name"), *self._modifier(element, file, nominal)))
            elif element.flag("Activate", None):
                own = element.get("HistoName", "")
                errors = self._absolute(element, element.get("HistoFile", file), nominal) if own else nominal.errors
                found.append((f"staterror_{channel}", "staterror", errors.tolist()))
        modifiers = [{"name": name, "type": kind, "data": data} for name, kind, data in found]
        return {"name": sample.get("Name"), "data": nominal.contents.tolist(), "modifiers": modifiers}

    def _modifier(self, element: Element, file: str, nominal: Histogram) -> tuple[str, Any]:
        match element.tag:
            case "OverallSys":
                return "normsys", {"lo": element.number("Low"), "hi": element.number("High")}
            case "HistoSys":
                low, high = (
                    self._histogram(element, element.get(f"HistoFile{end}", file), suffix=end).contents.tolist()
                    for end in ("Low", "High")
                )
                return "histosys", {"lo_data": low, "hi_data": high}
            case "ShapeSys":
                if element.get("ConstraintType", "Poisson") != "Poisson":
                    element.ignore("ConstraintType")
                return "shapesys", self._absolute(element, element.get("InputFile", file), nominal).tolist()
            case "NormFactor":
                self._add_setting(element)
        return element.tag.lower(), None

    def _absolute(self, element: Element, file: str, nominal: Histogram) -> Any:
        """Histograms of errors hold relative ones."""
        relative = self._histogram(element, file).contents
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


def _measurement(element: Element, factors: dict[str, Json]) -> Json:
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
            name = "lumi" if given == "Lumi" else given.removeprefix("alpha_")
            # pyhf moves each but the luminosity to the end, and patches address them by position.
            known = settings[name] if name == "lumi" else settings.pop(name, {"name": name})
            settings[name] = known | changes
    poi = element.take("POI", most=1)
    if not poi:
        raise element.error("There is no <POI>.")
    return {"name": element.get("Name"), "config": {"poi": poi[0].text, "parameters": list(settings.values())}}
