"""What is particular to exports of the US Water Quality Portal, in its legacy and WQX 3 header styles."""

import re

import pandas as pd

from wqscale.core.errors import InputError
from wqscale.samples.names import squash
from wqscale.samples.places import has_coordinates, to_wgs84
from wqscale.samples.table import Table, each

# Each field's columns, as `squash` leaves their headers; the first that has a value counts.
_FIELDS = {
    "activity": "activitytypecode",
    "medium": "activitymedianame activitymedia",
    "submedium": "activitymediasubdivisionname",
    "fraction": "resultsamplefractiontext resultsamplefraction",
    "basis": "methodspeciationname resultmethodspeciation",
    "review": "resultstatusidentifier resultmeasurestatusidentifier",
    "code": "measurequalifiercode resultmeasurequalifiercode",
    "datum": "horizontalcoordinatereferencesystemdatumname locationhorzcoordreferencesystemdatum",
    "level": "activityrelativedepthname activityactivityrelativedepth",
    "limit_units": "detectionquantitationlimitmeasuremeasureunitcode detectionlimitmeasureunita",
    "depth": """resultdepthheightmeasuremeasurevalue resultdepthheightmeasure
        activitydepthheightmeasuremeasurevalue activitydepthheightmeasure
        activitytopdepthheightmeasuremeasurevalue activitytopdepthmeasure""",
    "depth_units": """resultdepthheightmeasuremeasureunitcode resultdepthheightmeasureunit
        activitydepthheightmeasuremeasureunitcode activitydepthheightmeasureunit
        activitytopdepthheightmeasuremeasureunitcode activitytopdepthmeasureunit""",
    "lon": "activitylocationlongitudemeasure activitylocationlongitude longitudemeasure locationlongitude",
    "lat": "activitylocationlatitudemeasure activitylocationlatitude latitudemeasure locationlatitude",
}
_AMERICAN_ZONES = {
    "CST": "-6",
    "AST": "-4",
    "ADT": "-3",
    "HAST": "-10",
    "HADT": "-9",
    "SST": "-11",
    "GST": "+10",
}


def is_portal(table: Table) -> bool:
    return squash(table.roles.get("site")) in ("monitoringlocationidentifier", "locationidentifier") and any(
        squash(header) in ("organizationidentifier", "orgidentifier", "activitystartdate")
        for header in table.cells
    )


def tidy_portal(table: Table) -> pd.Series:
    """Cut an export down to an ordinary long table. Returns why each row cannot be used, or None."""
    if "value" not in table:
        raise InputError(
            f"{table.label} is a list of sites, with no results; download the sample results as well, "
            "give them as the path, and this file as `sites`"
        )
    if not (has_coordinates(table) or table.settings.sites):
        raise InputError(
            f"{table.label} has no coordinates; download the portal's site data for the same query, and give "
            "that file as `sites`"
        )
    by_plain_name = {squash(header): header for header in table.cells}
    fields = pd.DataFrame("", index=table.cells.index, columns=list(_FIELDS))
    for name, headers in _FIELDS.items():
        for header in filter(None, map(by_plain_name.get, headers.split())):
            fields[name] = fields[name].where(fields[name] != "", table.cells[header])

    def says(name: str, pattern: str) -> pd.Series:
        return each(fields[name], lambda cell: re.search(pattern, str(cell), re.IGNORECASE)).notna()

    def put(role: str, cells: pd.Series) -> None:
        table.cells[table.roles.setdefault(role, role)] = cells

    put("depth", fields["depth"].mask((fields["depth"] == "") & says("level", "bottom|mid|thermo"), "bottom"))
    put("timezone", each(table.text("timezone"), lambda zone: _AMERICAN_ZONES.get(zone, zone)))
    put(
        "parameter",
        table.text("parameter").mask(says("fraction", "^dissolved"), lambda name: name + ", dissolved"),
    )
    put("qualifier", table["qualifier"].mask((table["qualifier"] == "") & says("code", r"^U(?:;|$)"), "<"))
    put("basis", fields["basis"])
    put("limit_units", fields["limit_units"])
    if "lon" in table and "lat" in table:
        lon, lat = fields["lon"].copy(), fields["lat"].copy()
        old = says("datum", "NAD27") & (lon != "") & (lat != "")
        if old.any():  # up to 100 m from WGS 84; NAD83 is within 2 m
            x, y = (pd.to_numeric(axis[old], errors="coerce") for axis in (lon, lat))
            lon[old], lat[old] = to_wgs84(x, y, "EPSG:4267")
        put("lon", lon)
        put("lat", lat)
    table.cells = table.cells[list(table.roles.values())].assign(
        **{f"{table.roles['depth']}_units": fields["depth_units"]}
    )
    table.lenient = True

    reasons = pd.Series(None, index=fields.index, dtype=object)
    reasons[says("review", "rejected") | says("code", r"(?:^|;)R(?:;|$)")] = "rejected"
    reasons[says("activity", "blank|spike|reference|calibration|control sample-other")] = "quality_control"
    reasons[~says("medium", "^water$|^$") | says("submedium", "effluent|ground|influent|bottom")] = (
        "not_surface_water"
    )
    return reasons
