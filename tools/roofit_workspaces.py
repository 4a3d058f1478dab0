"""Writes RooWorkspaces with ROOT, with RooFit's answers beside them, for the tests of the reader.

python tools/roofit_workspaces.py classes FOLDER       one workspace for each class and variant
python tools/roofit_workspaces.py random FOLDER COUNT  sums, products and categories, drawn by seed
python tools/roofit_workspaces.py histfactory FOLDER   from FOLDER/FitConfig.xml
python tools/roofit_workspaces.py hs3 FOLDER FILE...   ROOT's own export of each
python tools/roofit_workspaces.py contents FILE        tests/formats/roofit/contents.root
"""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
COMMON = "x[0,10];y[0.5,2];a[1.2,0.5,3];b[0.3,0.05,0.6];m[5,3,7]"
TIME = (
    "t[-8,8];tau[1.5,1,2];dm[0.5,0.3,0.7];tag[B0=1,B0bar=-1];mix[mixed=-1,unmixed=1];wr[0.1,0,0.3];dw[0.02,-0.1,0.1];"
    "bias[0.1,-1,1];res[0.4,0.2,0.8];GaussModel::gm(t,bias,res);"
)
PEAK = "Gaussian::g(x,m,a);Exponential::e(x,c[-0.2,-1,0]);"
# The observables, and what makes "model".
CLASSES = {
    "b_mix": ("t mix tag", TIME + "BMixDecay::model(t,mix,tag,tau,dm,wr,dw,gm,DoubleSided)"),
    "b_cp_eff": ("t tag", TIME + "BCPEffDecay::model(t,tag,tau,dm,wr,-1,l[0.9,0.7,1],b,dw,0.0,gm,DoubleSided)"),
    "b_cp_gen": ("t tag", TIME + "BCPGenDecay::model(t,tag,tau,dm,wr,b,s[0.4,0,0.6],dw,mu[0.03],gm,DoubleSided)"),
    "b_decay": ("t", TIME + "BDecay::model(t,tau,dw,1,b,wr,b,dm,gm,DoubleSided)"),
    "decay_tail": ("t", TIME.replace("8", "40", 2) + "GExpModel::ge(t,res,b);Decay::model(t,tau,ge,DoubleSided)"),
    "decay_two": ("t", TIME + "GaussModel::g2(t,0,a);AddModel::r({gm,g2},{b});Decay::model(t,tau,r,SingleSided)"),
    "decay_event": ("t y", TIME + "GaussModel::r(t,bias,res,y);Decay::d(t,tau,r,Flipped);PROD::model(d|y,Uniform(y))"),
    "johnson": ("x", "Johnson::model(x,m,a,b,d[1.5,1,2])"),
    "bukin": ("x", "BukinPdf::model(x,m,a,b,-0.1,-0.1)"),
    "chi_square": ("x", "ChiSquarePdf::model(x,m)"),
    "student": ("x", "StudentT::model(x,m,a,n[4,2,9])"),
    "exp_tails": ("x", "GaussExpTails::model(x,m,a,b,k[1,0.5,2])"),
    "ratio": ("x", "Gaussian::model(x,m,r)"),
    "wrapper": ("x", "PolyVar::p(x,{a,b,b});WrapperPdf::model(p)"),
    "efficiency": ("x tag", TIME + """expr::f('b+0.03*x',b,x);Efficiency::model(f,tag,"B0")"""),
    "projection": ("x", "expr::centre('m+y',m,y);Gaussian::g(x,centre,a);PROJ::model(g,y)"),
    "formula": ("x", "EXPR::model('TMath::Erf(x/m)+TMath::Gaus(x,m,a)+TMath::Pi()*b*(x>3 && x<6)+1/2',x,m,a,b)"),
    "conditional": ("x y", "prod::s(a,y);Gaussian::g(x,m,s);Exponential::e(y,c[-0.5,-2,0]);PROD::model(g|y,e)"),
    "gamma": ("x", PEAK + "Gamma::k(a,13,0.1,0);PROD::model(g,k)"),
    "log_normal": ("x", PEAK + "Lognormal::k(a,1.2,1.1);PROD::model(g,k)"),
    "bifurcated": ("x", PEAK + "BifurGauss::k(a,1.1,0.1,0.2);PROD::model(g,k)"),
    "nested_sums": ("x", PEAK + "SUM::s(b*g,e);ExtendPdf::u(Uniform(x),n[50,0,900]);SUM::model(k[200,0,900]*s,n*u)"),
    "twice_extended": ("x", PEAK + "SUM::s(k[60,0,200]*g,n[40,0,200]*e);ExtendPdf::model(s,a)"),
    "sum_with_efficiency": ("x", PEAK + "SUM::s(k[60,0,200]*g,n[40,0,200]*e);EffProd::model(s,expr('b+0.03*x',b,x))"),
    "density_as_function": ("x", "Exponential::k(b,0.5);Gaussian::model(x,m,prod(a,k))"),
    "spline": ("x", "RealSumPdf::model({s,PolyVar(x,{1,0.1})},{b,a})"),
    "steps": ("x", ""),
    "linear_histogram": ("x", PEAK + "HistPdf::h({x},bins,1);SUM::model(b*h,e)"),
    "cubic_histogram": (
        "x y",
        "HistFunc::h({x},bins,3);expr::f('-a*h/200',a,h);Exponential::e(y,f);PROD::model(e|x,Uniform(x))",
    ),
    "plane": ("x y", "HistFunc::h({x,y},plane,2);EXPR::model('h+100*b+a*x*y',h,b,a,x,y)"),
    **{f"flexible_{code}": ("x", "Gaussian::model(x,m,width)") for code in (0, 1, 2, 4, 6)},
    **{f"piecewise_{code}": ("x", "Gaussian::model(x,m,width)") for code in (0, 1, 2, 4, 5, 6)},
}


def made(text: str, w: "ROOT.RooWorkspace | None" = None) -> "ROOT.RooWorkspace":
    w = w or ROOT.RooWorkspace("w")
    for line in filter(None, text.split(";")):
        assert w.factory(line), line
    return w


def add_by_hand(w: "ROOT.RooWorkspace", name: str) -> None:
    """What the factory cannot make."""
    x, y, vector = w["x"], w["y"], ROOT.std.vector("double")
    x.setBins(10), y.setBins(6)
    peak = ROOT.RooGenericPdf("peak", "1+20*y*exp(-0.3*(x-4)^2)", [x, y])
    for key, axes in ("bins", [x]), ("plane", [x, y]):
        w.Import(peak.generateBinned(axes, 2000), Rename=key)
    if name == "ratio":
        w.Import(ROOT.RooRatio("r", "", w["m"], w["a"]))
    if name == "spline":
        w.Import(ROOT.RooSpline("s", "", x, vector([0, 2, 3, 6, 10]), vector([1, 2, 4, 3, 1])))
    if name == "steps":
        limits = ROOT.TArrayD(4, np.array([0.0, 1, 4, 10]))
        w.Import(ROOT.RooParametricStepFunction("model", "", x, [w["b"], w.factory("k[0.1,0.05,0.12]")], limits, 3))
    kind, _, code = name.partition("_")
    alphas = [made("alpha[0.8,-9,9];beta[-0.9,-9,9]", w)[key] for key in ("alpha", "beta")]
    if kind == "flexible":
        width = ROOT.RooStats.HistFactory.FlexibleInterpVar("width", "", alphas, 1.5, [1.3, 1.6], [1.9, 1.2])
    elif kind == "piecewise":
        low, high = ([ROOT.RooFit.RooConst(v) for v in each] for each in ([1.0, 1.4], [1.5, 1.1]))
        width = ROOT.PiecewiseInterpolation("width", "", w["a"], low, high, alphas)
    else:
        return
    width.setAllInterpCodes(int(code))
    w.Import(width)


def answers(nll: "ROOT.RooAbsReal", parameters: list, *, fits: bool) -> dict:
    free, rng = [p for p in parameters if p.InheritsFrom("RooRealVar") and not p.isConstant()], random.Random(1)
    start, found = {p.GetName(): p.getVal() for p in free}, {"points": [], "nll": []}
    for spread in 0, 0.02, 0.02, 0.04, 0:
        for p in free:
            moved = start[p.GetName()] + spread * rng.uniform(-1, 1) * min(p.getMax() - p.getMin(), 20)
            p.setVal(min(max(moved, p.getMin()), p.getMax()))
        found["points"].append({p.GetName(): p.getVal() for p in free})
        found["nll"].append(nll.getVal())
    if fits:
        minimizer = ROOT.RooMinimizer(nll)
        minimizer.setPrintLevel(-1), minimizer.setEps(0.001), minimizer.setStrategy(1)
        minimizer.minimize("Minuit2", "Migrad"), minimizer.hesse()
        found["fit"] = {p.GetName(): [p.getVal(), p.getError()] for p in free}
    return found


def write(w: "ROOT.RooWorkspace", observables: list[str], path: Path, events: int, *, fits: bool = False) -> None:
    model = w["model"]
    data = model.generate([w[each] for each in observables], events)
    w.Import(data, Rename="data")
    w.writeToFile(str(path))
    # The default back end of ROOT 6.40 can lose an observable of a product that has a constraint.
    nll = model.createNLL(data, EvalBackend="legacy")
    path.with_suffix(".json").write_text(json.dumps(answers(nll, list(model.getParameters(data)), fits=fits)))


def classes(folder: str) -> None:
    config = ROOT.RooAbsReal.defaultIntegratorConfig()
    config.setEpsAbs(1e-10), config.setEpsRel(1e-10)
    for name, (observables, text) in CLASSES.items():
        w = made(COMMON)
        add_by_hand(w, name)
        write(made(text, w), observables.split(), Path(folder, f"{name}.root"), 100)


def random_models(folder: str, count: str) -> None:
    peaks = ["Gaussian(x,m,s#)", "CBShape(x,m,s#,1.5,3)", "Voigtian(x,m,0.2,s#)", "BifurGauss(x,m,s#,0.6)"]
    slopes = ["Exponential(x,c#)", "Chebychev(x,{c#})", "EXPR('(x+1)^@1',x,c#)", "Polynomial(x,{prod(c#,c#,c#,c#)})"]
    for seed in range(int(count)):
        rng, w = random.Random(seed), made("x[0,10];y[0,1];m[5,4,6];k[A,B,C]")
        is_plane, labels = rng.random() < 0.4, "ABC"[: rng.choice([1, 3])]
        for label in labels:
            text = f"s#[0.5,0.1,2];c#[-0.4,-0.9,-0.05];SUM::sum#(n#[400,0,2000]*{rng.choice(peaks)},"
            text += f"b#[600,0,2000]*{rng.choice(slopes)});"
            factors = ["sum#", *["Exponential(y,d#[-1,-5,5])"] * is_plane]
            factors += rng.choice([[], ["Gaussian(s#,0.5,0.03)"], ["Lognormal(s#,0.5,1.1)"]])
            made(f"{text}PROD::{'part#' if labels[1:] else 'model'}({','.join(factors)})".replace("#", label), w)
        made("SIMUL::model(k,A=partA,B=partB,C=partC)" * (len(labels) > 1), w)
        observables = ["x", *["y"] * is_plane, *["k"] * (len(labels) > 1)]
        write(w, observables, Path(folder, f"{seed}.root"), 1000 * len(labels), fits=True)


def histfactory(folder: str) -> None:
    subprocess.run([Path(sys.executable).with_name("hist2workspace"), "FitConfig.xml"], cwd=folder, check=True)
    file = ROOT.TFile(str(path := next(Path(folder).rglob("*_combined_*_model.root"))))
    config, data = file["combined"]["ModelConfig"], file["combined"]["obsData"]
    nll = config.GetPdf().createNLL(data, GlobalObservables=config.GetGlobalObservables(), Offset="bin")
    found = answers(nll, list(config.GetPdf().getParameters(data)), fits=True)
    path.with_suffix(".json").write_text(json.dumps(found))


def exported(folder: str, *paths: str) -> None:
    for path in map(Path, paths):
        file = ROOT.TFile(str(path))
        w = next(key.ReadObj() for key in file.GetListOfKeys() if key.GetClassName() == "RooWorkspace")
        try:
            ROOT.RooJSONFactoryWSTool(w).exportJSON(str(Path(folder, f"{path.stem}.json")))
        except Exception:
            Path(folder, f"{path.stem}.json").unlink(missing_ok=True)


def contents(path: str) -> None:
    """Each kind of content once, with numbers that a test can work with by hand."""
    w = made(
        COMMON + ";" + PEAK + "tag[B0=1,B0bar=-1];Gaussian::k(a0[1.3,-9,9],a,0.1);SUM::sum(b*g,e);PROD::model(sum,k)"
    )
    x, tag = w["x"], w["tag"]
    w["a0"].setConstant(), x.setRange("signal", 4, 6), x.setBins(2, "coarse"), x.setBins(5)
    made("Gaussian::wide(x,m,3);NonCentralChiSquare::lacking(x,a,b)", w)
    index = ROOT.RooCategory("index", "")
    w.Import(ROOT.RooMultiPdf("either", "", index, [w["g"], w["e"]]), RecycleConflictNodes=True)
    w["m"].setVal(4.5), w.saveSnapshot("moved", [w["m"]]), w["m"].setVal(5), w.defineSet("shape", "m,a")
    for name, store in ("tree", 0), ("weighted", 1), ("data", 1):
        ROOT.RooAbsData.setDefaultStorageType(store)
        data = ROOT.RooDataSet(name, "", [x, tag], **{"WeightVar": "weight"} if name == "weighted" else {})
        for k, value in enumerate([0.5, 2.5, 4.1, 4.8, 5.2, 5.5, 6.3, 9.0]):
            x.setVal(value), tag.setIndex(1 if k % 2 else -1)
            data.add([x, tag], 0.5 + k if name == "weighted" else 1.0)
        w.Import(data)
    w.Import(ROOT.RooDataHist("binned", "", [x], data))
    parts = {"B0": data.reduce([x]), "B0bar": data.reduce([x], "x>6")}
    w.Import(ROOT.RooDataSet("linked", "", [x], Index=tag, Link=parts))
    w["a0"].setVal(1.1), data.setGlobalObservables([w["a0"]]), w["a0"].setVal(1.3)
    w.Import(data, Rename="remeasured")
    config = ROOT.RooStats.ModelConfig("ModelConfig", w)
    (
        config.SetPdf("model"),
        config.SetObservables("x"),
        config.SetParametersOfInterest("b"),
        config.SetGlobalObservables("a0"),
    )
    w.Import(config)
    w.writeToFile(path)
    w["c"].setConstant()
    with ROOT.TFile(path, "UPDATE") as file:
        file.WriteObject(w["model"].fitTo(w["data"], Save=True, PrintLevel=-1, GlobalObservables=[w["a0"]]), "fit")


if __name__ == "__main__":
    jobs = {
        "classes": classes,
        "random": random_models,
        "histfactory": histfactory,
        "hs3": exported,
        "contents": contents,
    }
    jobs[sys.argv[1]](*sys.argv[2:])
