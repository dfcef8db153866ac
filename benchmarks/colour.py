"""What colour is worth on the blood cells: five-fold accuracy of the default search, with 95% intervals."""

from timing import arguments, header, row

from qiskit_autoqml import EQC, AutoQSVC, PretrainedEncoder, evaluate, load_images

MODELS = {
    "grey": ("AutoQSVC, grey pixels", AutoQSVC(verbose=False), False),
    "colour": ("AutoQSVC, colour pixels", AutoQSVC(verbose=False), True),
    "eqc": ("EQC, colour pixels", EQC(verbose=False), True),
    "pretrained": (
        "AutoQSVC, colour, dinov2-small",
        AutoQSVC(reducer=PretrainedEncoder(), verbose=False),
        True,
    ),
}

if __name__ == "__main__":
    options = arguments(__doc__, MODELS)
    if options.data:
        header("Model", "Accuracy", "Interval", "Tuned SVC")
        for name, model, colour in map(MODELS.get, options.only):
            images = load_images(options.data / "blood_cells", size=None, colour=colour)
            result = evaluate(model, images.data, images.target)
            row(name, result.score, "{:.2f} to {:.2f}".format(*result.interval), result.table.score.iloc[1])
