"""Small datacards and their histograms, written for a test."""

import numpy as np
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

COUNTING = """\
imax 2
jmax 1
kmax 3
----
bin a b
observation 12 30
----
bin a a b b
process sig bkg sig bkg
process 0 1 0 1
rate 4 8 1 28
----
lumi lnN 1.1 - 1.1 -
xsec lnN - 0.8/1.3 - 1.05
side gmN 4 - 2 - -
norm rateParam b bkg 1 [0,5]
theory group = xsec lumi
"""

TEMPLATES = """\
imax *
shapes * * shapes.root $CHANNEL_$PROCESS $CHANNEL_$PROCESS_$SYSTEMATIC
bin a
observation 30
bin a a
process sig bkg
process 0 1
rate -1 27
jes shape - 1
"""
HISTOGRAMS = {
    "a_data_obs": [18, 12],
    "a_sig": [1, 4],
    "a_bkg": ([18, 9], [2, 1]),
    "a_bkg_jesUp": [19, 11],
    "a_bkg_jesDown": [17, 8],
}


def write_histograms(path, histograms):
    """Each is its contents, or a pair of contents and errors."""
    with uproot.recreate(path) as file:
        made = {}
        for name, given in histograms.items():
            contents, errors = given if isinstance(given, tuple) else (given, np.sqrt(np.abs(given)))
            # The flow bins are filled, since a reader must leave them out.
            data, variances = (np.pad(np.array(each, float), 1, constant_values=7) for each in (contents, errors))
            axis = to_TAxis("xaxis", "", len(contents), 0.0, 1.0)
            made[name] = to_TH1x(name, "", data, 1.0, 1.0, 1.0, 1.0, 1.0, variances**2, axis)
        file.update(made)


def write_card(folder, text, histograms=None):
    if histograms:
        write_histograms(folder / "shapes.root", histograms)
    (folder / "card.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "card.txt"
