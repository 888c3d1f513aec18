"""What the usual column names mean."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from wqscale.samples.units import same_unit, spelled, split_header

# Each role's names as `squash` leaves them, the most telling first. The long ones are the Water Quality
# Portal's, in its two header styles.
_ROLES = {
    "site": """site siteid sitecode siteno sitenumber station stationid stationcode stationno stationnumber
        monitoringlocationidentifier locationidentifier sitename stationname samplingsite samplesite
        samplingpoint samplepoint locationid locationcode location point pointid plot plotid stn mp meetpunt
        sitio estacion punto messstelle 点位 点位名称 点位编号 站点 站点名称 站点编号 站位 站号 站名 点号
        采样点 采样点位 采样点名称 采样点编号 采样地点 监测点 监测点位 样点 测点 断面 断面名称 监测断面""",
    "waterbody": """waterbody waterbodyname lake lakename reservoir reservoirname lago 水体 水体名称 湖泊
        湖泊名称 湖库 湖库名称 水库 水库名称 河流 河流名称""",
    "date": """date sampledate samplingdate datesampled collectiondate datecollected activitystartdate
        visitdate surveydate observationdate obsdate datelocal localdate datetime dateandtime sampledatetime
        datetimelocal localdatetime timestamp dateutc datetimeutc timestamputc sampledat fecha fechayhora
        datum 日期 采样日期 监测日期 取样日期 观测日期 调查日期 日期时间""",
    "time": """time sampletime samplingtime collectiontime timesampled activitystarttimetime activitystarttime
        timeutc utctime timegmt timelocal localtime hora tijd uhrzeit heure 时间 采样时间 监测时间 取样时间
        观测时间""",
    "timezone": "timezone tz activitystarttimetimezonecode activitystarttimezone 时区",
    "year": "year yyyy 年 年份",
    "month": "month 月 月份",
    "day": "day 日",
    "lon": """lon longitude long lng londd longdd longitudedd londeg decimallongitude declongva gpslon
        sitelongitude longitudemeasure locationlongitude activitylocationlongitudemeasure
        activitylocationlongitude longitud 经度 东经 easting utmeasting utme""",
    "lat": """lat latitude latdd latitudedd latdeg decimallatitude declatva gpslat sitelatitude
        latitudemeasure locationlatitude activitylocationlatitudemeasure activitylocationlatitude latitud 纬度
        北纬 northing utmnorthing utmn""",
    "x": "x xcoord xcoordinate coordx pointx utmx x坐标 坐标x",
    "y": "y ycoord ycoordinate coordy pointy utmy y坐标 坐标y",
    "depth": """sampledepth samplingdepth depthsampled depthofsample collectiondepth measurementdepth 采样深度
        取样深度 采样水深 采样层次 层次 水层""",
    "parameter": """parameter parametername characteristicname resultcharacteristic characteristic analyte
        determinand variable param par parametro 监测项目 检测项目 分析项目 项目 指标 监测指标 参数""",
    "value": """value result resultvalue resultmeasurevalue resultmeasure measurement concentration valor
        waarde wert messwert valeur 监测值 检测值 测定值 监测结果 检测结果 结果 数值 浓度""",
    "units": """units unit uom resultunit resultunits resultmeasuremeasureunitcode resultmeasureunit unidad
        eenheid einheit unite 单位 计量单位""",
    "qualifier": """qualifier resultqualifier resultdetectionconditiontext resultresultdetectioncondition
        detectioncondition sign operator remarkcode censored flag remark detectiegrens 符号""",
    "limit": """detectionlimit lod mdl reportinglimit detectionquantitationlimitmeasuremeasurevalue
        detectionlimitmeasurea 检出限""",
    "wavelength": "wavelength wavelengthnm wavelengthum wvl lambda nm srwl 波长",
}
ROLES = {name: (role, rank) for role, names in _ROLES.items() for rank, name in enumerate(names.split())}
LONG_ROLES = ("parameter", "value", "units", "qualifier", "limit")
BARE_DEPTHS = ("depth", "深度", "profundidad", "profondeur", "tiefe", "diepte")
"""Names that leave open whether the depth is the sample's or the lake's."""
SAMPLE_LABELS = ("sampleid", "sample", "samplename", "样品编号", "样品名称", "name", "id", "编号", "名称")
"""Names that stand for the site when a table must be joined to another and has no better column."""

_QUANTITIES = {
    "chlorophyll": r"(chl|chlor|chloro|chlorophylle?|clorofila|叶绿素)a?"
    r"(conc|concentration|浓度|含量|(un)?corrected.*|freeof.*)?",
    "suspended matter": r"tss|tsm|spm|ssc?|solsus|(total)?suspended(particulate)?(solids|matter|sediments?)"
    r"(concentration)?|总?悬浮(物|颗粒物|泥沙)(浓度)?",
    "turbidity": r"turb|turbidity|turbidez|浑?浊度",
    "secchi": r"(depth)?secchi(dis[ck])?(depth)?|sdd|zsd|transparency|透明度",
    "depth": r"(water|bottom)?depth|bathymetry|sounding|profundidad|水深|深度",
    "conductivity": r"ec|(sp|spec|specific|electrical)?cond(uctivity|uctance)?|conductividad|电导率",
    "cod": r"cod(cr)?|chemicaloxygendemand|化学需氧量(cod(cr)?)?",
    "permanganate index": r"codmn|imn|permanganateindex|高锰酸盐指数(codmn)?",
    "water level": r"waterlevel|waterelevation|stage|水位",
    "bed elevation": r"(bed|bottom)(elevation|level)|(湖底|河底|河床|库底)高程",
}


def squash(name: object) -> str:
    """A name without letter case, accents, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", str(name)).casefold())


def role_of(header: str) -> str | None:
    return (ranked_role(header) or (None,))[0]


@lru_cache(maxsize=4096)
def ranked_role(header: str) -> tuple[str, int] | None:
    """The role that a header names and how telling the name is, ignoring remarks such as `(WGS84)`."""
    bare = re.sub(r"(?i)[(\[（].*|[\s_]+(wgs ?84|°?[nsew]|degrees)$", "", header[:200])
    return ROLES.get(squash(header)) or ROLES.get(squash(bare)) or ROLES.get(squash(split_header(header)[0]))


def named(wanted: str, headers: Iterable[str]) -> list[str]:
    """The headers that `wanted` means: as typed, else in any case or punctuation, else without a unit."""
    headers, plain = list(headers), squash(wanted)
    return (
        [header for header in headers if header == wanted]
        or [header for header in headers if squash(header) == plain]
        or [header for header in headers if squash(split_header(str(header))[0]) == plain]
    )


@lru_cache(maxsize=4096)
def quantity_of(name: str, units: str | None = None) -> str | None:
    """What a target or column measures, such as "chlorophyll"; None when its name and units don't say."""
    bare, header_units = split_header(name)
    units = spelled(units or header_units or "")
    found = next((kind for kind, names in _QUANTITIES.items() if re.fullmatch(names, squash(bare))), None)
    if found == "chlorophyll" and units.endswith("m2"):
        return "canopy chlorophyll"
    if found is None and same_unit(units, "NTU"):
        return "turbidity"
    if found is None and re.fullmatch(r"[umd]?S/c?m", units):
        return "conductivity"
    return None if units == "RFU" else found
