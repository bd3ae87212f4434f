// A test network in the layout of 2024.
#define ALIGN(X) __attribute__((aligned(X)))
namespace {
constexpr int kTensorArenaSize = 4096;
template <int SZ, class T> struct TfArray { int sz; T elem[SZ]; };
struct TensorInfo_t { // one row of tensorData
  TfLiteAllocationType allocation_type;
  TfLiteType type;
  void* data;
  TfLiteIntArray* dims;
  size_t bytes;
  TfLiteQuantization quantization;
};
namespace g0 {
const TfArray<2, int> tensor_dimension0 = { 2, { 1, 39, } };
const TfArray<1, float> quant0_scale = { 1, { 0.05151449516415596, } };
const TfArray<1, int> quant0_zero = { 1, { 0, } };
const TfLiteAffineQuantization quant0 = { (TfLiteFloatArray*)&g0::quant0_scale, (TfLiteIntArray*)&g0::quant0_zero, 0 };
const TfArray<2, int> tensor_dimension1 = { 2, { 4, 39, } };
const ALIGN(16) int8_t tensor_data1[4*39] = {
  /* [0][][] */ -16, 0, 7, -8, -21, -23, -19, -18, -17, -16, -16, -16, -15, -8, 0, 6, -7, -19, -20, -16, -15, -15, -15, -14, -15, -14, -11, 0, 6, -7, -18, -20, -17, -16, -15, -15, -15, -15, -14, 91, 1, -11, 5, 11, 37, 33, 30, 27, 26, 25, 24, 22, -100, -2, 19, 2, 1, -39, -33, -27, -24, -19, -18, -15, -12, -35, 1, 5, 3, 6, -6, -4, -2, 0, 2, 1, 2, 5, -59, 0, 7, 4, 7, -19, -17, -14, -12, -10, -9, -9, -8, -20, 0, 2, 5, 10, -4, -4, -3, -2, -2, -1, -1, -2, 83, -1, -14, 6, 14, 38, 33, 28, 26, 24, 24, 22, 21, -17, -1, -3, -1, 2, 5, 3, 2, 2, 1, 0, 1, 1, 127, 2, -27, 0, 7, 63, 53, 45, 40, 36, 33, 30, 28, -37, 0, 2, -2, -1, -12, -11, -11, -11, -11, -10, -9, -11, };
const TfArray<1, float> quant1_scale = { 1, { 0.008294224739074707, } };
const TfArray<1, int> quant1_zero = { 1, { 0, } };
const TfLiteAffineQuantization quant1 = { (TfLiteFloatArray*)&g0::quant1_scale, (TfLiteIntArray*)&g0::quant1_zero, 0 };
const TfArray<1, int> tensor_dimension2 = { 1, { 4, } };
const ALIGN(16) int32_t tensor_data2[4] = {
  /* [0][][] */ 29, 1, 12, -42, };
const TfArray<1, float> quant2_scale = { 1, { 0.0004272727819625288, } };
const TfArray<1, int> quant2_zero = { 1, { 0, } };
const TfLiteAffineQuantization quant2 = { (TfLiteFloatArray*)&g0::quant2_scale, (TfLiteIntArray*)&g0::quant2_zero, 0 };
const TfArray<2, int> tensor_dimension3 = { 2, { 1, 4, } };
const TfArray<1, float> quant3_scale = { 1, { 0.125, } };
const TfArray<1, int> quant3_zero = { 1, { 0, } };
const TfLiteAffineQuantization quant3 = { (TfLiteFloatArray*)&g0::quant3_scale, (TfLiteIntArray*)&g0::quant3_zero, 0 };
const TfArray<2, int> tensor_dimension4 = { 2, { 1, 4, } };
const TfArray<1, float> quant4_scale = { 1, { 0.00390625, } };
const TfArray<1, int> quant4_zero = { 1, { -128, } };
const TfLiteAffineQuantization quant4 = { (TfLiteFloatArray*)&g0::quant4_scale, (TfLiteIntArray*)&g0::quant4_zero, 0 };
const TfArray<3, int> inputs0 = { 3, { 0, 1, 2, } };
const TfArray<1, int> outputs0 = { 1, { 3, } };
const TfLiteFullyConnectedParams opdata0 = { kTfLiteActNone, kTfLiteFullyConnectedWeightsFormatDefault, false, false };
const TfArray<1, int> inputs1 = { 1, { 3, } };
const TfArray<1, int> outputs1 = { 1, { 4, } };
const TfLiteSoftmaxParams opdata1 = { 1 };
};
TensorInfo_t tensorData[] = { { kTfLiteArenaRw, kTfLiteInt8, (int32_t*)(tensor_arena + 0), (TfLiteIntArray*)&g0::tensor_dimension0, 39, {kTfLiteAffineQuantization, const_cast<void*>(static_cast<const void*>(&g0::quant0))}, }
, { kTfLiteMmapRo, kTfLiteInt8, (int32_t*)g0::tensor_data1, (TfLiteIntArray*)&g0::tensor_dimension1, 156, {kTfLiteAffineQuantization, const_cast<void*>(static_cast<const void*>(&g0::quant1))}, }
, { kTfLiteMmapRo, kTfLiteInt32, (int32_t*)g0::tensor_data2, (TfLiteIntArray*)&g0::tensor_dimension2, 16, {kTfLiteAffineQuantization, const_cast<void*>(static_cast<const void*>(&g0::quant2))}, }
, { kTfLiteArenaRw, kTfLiteInt8, (int32_t*)(tensor_arena + 0), (TfLiteIntArray*)&g0::tensor_dimension3, 4, {kTfLiteAffineQuantization, const_cast<void*>(static_cast<const void*>(&g0::quant3))}, }
, { kTfLiteArenaRw, kTfLiteInt8, (int32_t*)(tensor_arena + 0), (TfLiteIntArray*)&g0::tensor_dimension4, 4, {kTfLiteAffineQuantization, const_cast<void*>(static_cast<const void*>(&g0::quant4))}, }
, };
#ifndef TF_LITE_STATIC_MEMORY
TfLiteNode tflNodes[2] = { { (TfLiteIntArray*)&g0::inputs0, (TfLiteIntArray*)&g0::outputs0, (TfLiteIntArray*)&g0::inputs0, nullptr, nullptr, const_cast<void*>(static_cast<const void*>(&g0::opdata0)), nullptr, 0, }
, { (TfLiteIntArray*)&g0::inputs1, (TfLiteIntArray*)&g0::outputs1, (TfLiteIntArray*)&g0::inputs1, nullptr, nullptr, const_cast<void*>(static_cast<const void*>(&g0::opdata1)), nullptr, 0, }
, };
#else
TfLiteNode tflNodes[2] = { { (TfLiteIntArray*)&g0::inputs0, (TfLiteIntArray*)&g0::outputs0, (TfLiteIntArray*)&g0::inputs0, nullptr, const_cast<void*>(static_cast<const void*>(&g0::opdata0)), nullptr, 0, }
, { (TfLiteIntArray*)&g0::inputs1, (TfLiteIntArray*)&g0::outputs1, (TfLiteIntArray*)&g0::inputs1, nullptr, const_cast<void*>(static_cast<const void*>(&g0::opdata1)), nullptr, 0, }
, };
#endif
used_operators_e used_ops[] =
{ OP_FULLY_CONNECTED, OP_SOFTMAX, };
const size_t tflNodes_subgraph_index[] = {0, 2, };
}
static const int in_tensor_indices[] = { 0, };
static const int out_tensor_indices[] = { 4, };
void init_tensor(size_t i, TfLiteTensor* tensor) {
  tensor->type = tensorData[i].type;
}
