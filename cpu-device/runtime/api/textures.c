// Arrays, textures and surfaces, in terms of plain device memory. This file is instrumented, with no lines of its own,
// so its allocations and copies are checked as its caller's.
#include <stdlib.h>
#include <string.h>

#include "internals.h"
#include "texture.h"

typedef struct API(ChannelFormatDesc) Channels;
typedef API(Array_t) Array;
typedef API(Array_const_t) ConstantArray;
typedef enum API(MemcpyKind) Direction;

static bool describe(struct Image* image, const Channels* channels) {
  if (!channels || (int)channels->f > FLOATS || (channels->x != 8 && channels->x != 16 && channels->x != 32)) return false;
  image->channel_bytes = channels->x / 8;
  image->texel_bytes = (channels->x + channels->y + channels->z + channels->w) / 8;
  image->format = channels->f;
  return true;
}

static const struct Image* image_of(ConstantArray array) { return (const struct Image*)array; }

Channels DEFINE(CreateChannelDesc)(int x, int y, int z, int w, enum API(ChannelFormatKind) kind) {
  return (Channels){x, y, z, w, kind};
}

Status DEFINE(GetChannelDesc)(Channels* out, ConstantArray array) {
  if (!out || !array) return API(ErrorInvalidValue);
  int bits = 8 * (int)image_of(array)->channel_bytes, all = 8 * (int)image_of(array)->texel_bytes;
  *out = (Channels){bits, bits * (all > bits), bits * (all > 2 * bits), bits * (all > 3 * bits), image_of(array)->format};
  return API(Success);
}

Status DEFINE(Malloc3DArray)(Array* out, const Channels* channels, struct API(Extent) extent, unsigned flags) {
  (void)flags;
  struct Image image = {.width = extent.width, .height = extent.height ?: 1, .depth = extent.depth ?: 1};
  if (!out || !extent.width || !describe(&image, channels)) return API(ErrorInvalidValue);
  image.pitch = image.width * image.texel_bytes;
  Status status = API(Malloc)((void**)&image.data, image.pitch * image.height * image.depth);
  if (!status) *out = memcpy(malloc(sizeof image), &image, sizeof image);
  return status;
}

Status DEFINE(MallocArray)(Array* out, const Channels* channels, size_t width, size_t height, unsigned flags) {
  return API(Malloc3DArray)(out, channels, (struct API(Extent)){width, height, 0}, flags);
}

Status DEFINE(FreeArray)(Array array) {
  Status status = API(Free)(array ? image_of(array)->data : NULL);
  free(array);
  return status;
}

// Null unless the rows lie inside the array. Rows follow each other with no gap.
static char* place_in(ConstantArray array, size_t x, size_t y, size_t width, size_t rows) {
  const struct Image* it = image_of(array);
  return it && x + width <= it->pitch && y + rows <= it->height ? it->data + y * it->pitch + x : NULL;
}

Status DEFINE(MemcpyToArray)(Array to, size_t x, size_t y, const void* from, size_t size, Direction direction) {
  return API(Memcpy)(place_in(to, x, y, 0, 1), from, size, direction);
}

Status DEFINE(MemcpyFromArray)(void* to, ConstantArray from, size_t x, size_t y, size_t size, Direction direction) {
  return API(Memcpy)(to, place_in(from, x, y, 0, 1), size, direction);
}

#define ROWS_OF(array) place_in(array, x, y, width, rows), (array) ? image_of(array)->pitch : 0
#define TO_ARRAY Array to, size_t x, size_t y, const void *from, size_t pitch, size_t width, size_t rows, Direction direction
#define FROM_ARRAY void *to, size_t pitch, ConstantArray from, size_t x, size_t y, size_t width, size_t rows, Direction direction

Status DEFINE(Memcpy2DToArray)(TO_ARRAY) { return API(Memcpy2D)(ROWS_OF(to), from, pitch, width, rows, direction); }
Status DEFINE(Memcpy2DFromArray)(FROM_ARRAY) { return API(Memcpy2D)(to, pitch, ROWS_OF(from), width, rows, direction); }

Status DEFINE(Memcpy2DToArrayAsync)(TO_ARRAY, API(Stream_t) stream) {
  return API(Memcpy2DAsync)(ROWS_OF(to), from, pitch, width, rows, direction, stream);
}

Status DEFINE(Memcpy2DFromArrayAsync)(FROM_ARRAY, API(Stream_t) stream) {
  return API(Memcpy2DAsync)(to, pitch, ROWS_OF(from), width, rows, direction, stream);
}

static bool find_image(struct Image* out, const struct API(ResourceDesc)* it) {
  switch (it->resType) {
    case API(ResourceTypeArray):
      if (it->res.array.array) *out = *image_of(it->res.array.array);
      return it->res.array.array;
    case API(ResourceTypeLinear):
      *out = (struct Image){.data = it->res.linear.devPtr, .pitch = it->res.linear.sizeInBytes, .height = 1, .depth = 1};
      return describe(out, &it->res.linear.desc) && (out->width = out->pitch / out->texel_bytes);
    case API(ResourceTypePitch2D):
      *out = (struct Image){it->res.pitch2D.devPtr, it->res.pitch2D.pitchInBytes, it->res.pitch2D.width, it->res.pitch2D.height, .depth = 1};
      return describe(out, &it->res.pitch2D.desc) && out->width && out->height;
    default:
      scabbard_cpu_unsupported("a texture's resource type", it->resType);
  }
}

Status DEFINE(CreateTextureObject)(API(TextureObject_t)* out, const struct API(ResourceDesc)* resource,
                                   const struct API(TextureDesc)* sampling, const struct API(ResourceViewDesc)* view) {
  struct Texture it = {0};
  if (!out || !resource || !sampling || !find_image(&it.image, resource)) return API(ErrorInvalidValue);
  if (view) scabbard_cpu_unsupported("a texture's view format", view->format);
  if (sampling->sRGB) scabbard_cpu_unsupported("a texture with sRGB set to", sampling->sRGB);
  it.has_unit_coordinates = sampling->normalizedCoords;
  it.has_unit_values = sampling->readMode == API(ReadModeNormalizedFloat);
  it.interpolates = sampling->filterMode == API(FilterModeLinear) && (it.has_unit_values || it.image.format == FLOATS);
  for (int axis = 0; axis < 3; axis++) it.addressing[axis] = sampling->addressMode[axis];
  if (resource->resType != API(ResourceTypeLinear)) memcpy(it.border, sampling->borderColor, sizeof it.border);
  *out = (API(TextureObject_t))memcpy(malloc(sizeof it), &it, sizeof it);
  return API(Success);
}

Status DEFINE(CreateSurfaceObject)(API(SurfaceObject_t)* out, const struct API(ResourceDesc)* resource) {
  return API(CreateTextureObject)((API(TextureObject_t)*)out, resource, &(struct API(TextureDesc)){0}, NULL);
}

// The wait keeps the description alive for running kernels. It is not traced, and so orders nothing.
Status DEFINE(DestroyTextureObject)(API(TextureObject_t) texture) {
  scabbard_cpu_wait_for_all();
  free((void*)texture);
  return API(Success);
}

Status DEFINE(DestroySurfaceObject)(API(SurfaceObject_t) surface) { return API(DestroyTextureObject)((API(TextureObject_t))surface); }
