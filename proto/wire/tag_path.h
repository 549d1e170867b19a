/* tag_path.h: what divides a tag's name into levels, in a title's pushes and in selections alike. */
#ifndef HEAPWIRE_PROTO_WIRE_TAG_PATH_H
#define HEAPWIRE_PROTO_WIRE_TAG_PATH_H

#define TAG_SEPARATORS "/\\"

#endif
