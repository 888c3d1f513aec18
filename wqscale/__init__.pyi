# The public names. Editors read this file, and so does the loader in __init__.py.
from . import swarm as swarm
from .core.errors import InputError as InputError
from .core.errors import WqscaleError as WqscaleError
from .core.flags import Flag as Flag
from .features.compute import compute_features as compute_features
from .imagery.cube import open_cube as open_cube
from .imagery.find import find_scenes as find_scenes
from .imagery.scenes import Scenes as Scenes
from .maps.export import export_series as export_series
from .maps.mapping import map_series as map_series
from .maps.series import open_series as open_series
from .models.model import Model as Model
from .models.model import formula_model as formula_model
from .models.model import load_model as load_model
from .models.search_cv import SparrowSearchCV as SparrowSearchCV
from .models.training import train as train
from .pipeline.run import run as run
from .samples.matchups import match as match
from .samples.read import read_samples as read_samples

__version__: str
