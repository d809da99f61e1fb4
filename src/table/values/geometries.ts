// The converter for the `geometry` and `geography` of PostGIS. It gives WKT with an SRID, which both types read, and leaves it
// to PostGIS to judge the shape. GeoJSON is rewritten here, since PostGIS would store a coordinate that is no number as zero.
import { isJsonNumber, isJsonObject, type JsonValue } from '../../json/exact-number.js';
import { type ColumnType, type Converter, Misfit, outOfRange } from './converter.js';
import { alsoAsText } from './json-text.js';

/** The SRID of longitude and latitude in WGS 84, which RFC 7946 prescribes for GeoJSON. */
const WGS_84 = 4326;

const NOT_DEGREES = outOfRange('takes a longitude and then a latitude, in degrees');
const UNKNOWN_CRS = new Misfit('column_srid', 'takes a "crs" only if it has a name such as EPSG:4326');

export function geometry({ scalar, underlying }: ColumnType): { convert: Converter; takes: string } {
  const isGeography = scalar === 'postgis.geography';
  const [, shape = 'Geometry', declaredSrid] = /\((\w+)(?:,(\d+))?\)(?:\[\])?$/.exec(underlying) ?? [];
  const columnSrid = declaredSrid ? Number(declaredSrid) : undefined;
  const takes = `takes a well-formed ${shape}, as GeoJSON or WKT`;
  const malformed = new Misfit('column_type', takes);
  const otherSystem = new Misfit(
    'column_srid',
    `takes coordinates in the system with the SRID ${columnSrid}, which GeoJSON must name in its "crs" unless it is 4326`,
  );

  /** `stated` is the SRID that the value itself names, and `implied` is the one that holds otherwise. */
  function inSystem(wkt: string, stated: number | undefined, implied: number | undefined): string | Misfit {
    const srid = stated ?? implied;
    if (columnSrid && srid !== columnSrid) return otherSystem;
    // PostGIS would move a geography into range. A geometry that is out of range was not meant to be in the implied system.
    if ((isGeography || (stated === undefined && srid === WGS_84)) && !isInDegrees(wkt)) return NOT_DEGREES;
    return srid === undefined ? wkt : `SRID=${srid};${wkt}`;
  }

  const convert = alsoAsText((value) => {
    if (typeof value === 'string') {
      if (WKB.test(value)) return value;
      const [prefix = '', stated] = /^\s*SRID=(\d{1,6});/i.exec(value) ?? [];
      const wkt = value.slice(prefix.length);
      // WKT starts with a letter. PostGIS would take a brace for the start of GeoJSON, even if that is not valid JSON.
      if (!/^\s*[a-z]/i.test(wkt) && !WKB.test(wkt)) return malformed;
      return inSystem(wkt, Number(stated) || undefined, columnSrid);
    }
    const wkt = wktOf(value);
    if (wkt === undefined || !isJsonObject(value)) return malformed;
    const stated = sridOf(value.crs);
    return value.crs !== undefined && stated === undefined ? UNKNOWN_CRS : inSystem(wkt, stated, WGS_84);
  });
  return { convert, takes };
}

/** The hex digits that PostGIS prints for a geometry start with its byte order. */
const WKB = /^0[01]/;

/** Longitudes may also run from 0 to 360. */
function isInDegrees(wkt: string): boolean {
  for (const [, longitude, latitude] of wkt.matchAll(/[(,]\s*([-+.\de]+)\s+([-+.\de]+)/gi)) {
    if (Math.abs(Number(longitude)) > 360 || Math.abs(Number(latitude)) > 90) return false;
  }
  return true;
}

/** Reads the `crs` member of the GeoJSON of 2008, which PostGIS and GDAL still write. */
function sridOf(crs: JsonValue | undefined): number | undefined {
  const name = isJsonObject(crs) && isJsonObject(crs.properties) ? crs.properties.name : undefined;
  if (typeof name !== 'string') return undefined;
  if (/^urn:ogc:def:crs:OGC:[\d.]*:CRS84$/.test(name)) return WGS_84;
  return Number(/^(?:EPSG|urn:ogc:def:crs:EPSG:[\d.]*):(\d{1,6})$/.exec(name)?.[1]) || undefined;
}

/** For each type of GeoJSON, how many arrays lie around its positions. */
const DEPTHS = new Map(
  Object.entries({ Point: 0, MultiPoint: 1, LineString: 1, MultiLineString: 2, Polygon: 2, MultiPolygon: 3 }),
);

function wktOf(value: JsonValue): string | undefined {
  if (!isJsonObject(value)) return undefined;
  const { type, coordinates, geometries } = value;
  let body: string | undefined;
  if (type === 'GeometryCollection') {
    // Only the outermost `crs` is read, so a part may not have one of its own.
    body = inBrackets(geometries, (part) => (isJsonObject(part) && part.crs === undefined ? wktOf(part) : undefined));
  } else if (typeof type === 'string' && DEPTHS.has(type)) {
    const isPoint = type === 'Point' && Array.isArray(coordinates) && coordinates.length > 0;
    body = positionsOf(isPoint ? [coordinates] : coordinates, DEPTHS.get(type) || 1);
  }
  return body && `${type} ${body}`;
}

function positionsOf(value: JsonValue | undefined, depth: number): string | undefined {
  if (depth > 0) return inBrackets(value, (item) => positionsOf(item, depth - 1));
  const isPosition = Array.isArray(value) && (value.length === 2 || value.length === 3) && value.every(isJsonNumber);
  return isPosition ? value.join(' ') : undefined;
}

function inBrackets(items: JsonValue | undefined, print: (item: JsonValue) => string | undefined): string | undefined {
  if (!Array.isArray(items)) return undefined;
  const texts = items.map(print);
  if (texts.includes(undefined)) return undefined;
  return texts.length === 0 ? 'EMPTY' : `(${texts.join()})`;
}
