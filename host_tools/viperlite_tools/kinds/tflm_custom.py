"""The custom operators that TFLM itself has. It can check a user's kernel for any of them."""

from viperlite_tools.kinds.record import Kind, Trait

KINDS = [
    Kind("CIRCULAR_BUFFER", Trait.REMEMBERS | Trait.PARTIAL_WRITER, is_custom=True),
    Kind("SignalDelay", is_custom=True),
    Kind("SignalEnergy", Trait.PARTIAL_WRITER, is_custom=True),
    Kind("SignalFftAutoScale", is_custom=True),
    Kind("SignalFilterBank", is_custom=True),
    Kind("SignalFilterBankLog", is_custom=True),
    Kind("SignalFilterBankSpectralSubtraction", is_custom=True),
    Kind("SignalFilterBankSquareRoot", is_custom=True),
    Kind("SignalFramer", is_custom=True),
    Kind("SignalIrfft", is_custom=True),
    Kind("SignalOverlapAdd", is_custom=True),
    Kind("SignalPCAN", is_custom=True),
    Kind("SignalRfft", is_custom=True),
    Kind("SignalStacker", is_custom=True),
    Kind("SignalWindow", is_custom=True),
]
