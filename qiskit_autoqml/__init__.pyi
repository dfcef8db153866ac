from .circuits.paper_genome import decode_genome as decode_genome
from .estimators.auto_qsvc import AutoQSVC as AutoQSVC
from .estimators.auto_qsvr import AutoQSVR as AutoQSVR
from .estimators.eqc import EQC as EQC
from .features.autoencoder import ConvAutoencoder as ConvAutoencoder
from .features.pretrained import PretrainedEncoder as PretrainedEncoder
from .hardware.budget import Budget as Budget
from .hardware.budget import BudgetError as BudgetError
from .io.data import load_data as load_data
from .io.image_batches import load_image_batches as load_image_batches
from .io.images import load_images as load_images
from .io.model_file import load_model as load_model
from .io.model_file import save_model as save_model
from .io.tables import load_table as load_table
from .kernels.backend import BackendKernel as BackendKernel
from .kernels.exact import ExactKernel as ExactKernel
from .reporting.baselines import paper_mlp as paper_mlp
from .reporting.circuit_text import circuit_text as circuit_text
from .reporting.diagnostics import kernel_diagnostics as kernel_diagnostics
from .reporting.evaluation import Evaluation as Evaluation
from .reporting.evaluation import evaluate as evaluate
from .reporting.noise import compare_noise as compare_noise
from .support.files import check_writable as check_writable

__version__: str
