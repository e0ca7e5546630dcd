/* The C client's decoder reads any bytes safely, and all that it gives can be encoded again. */
#include "adapters/client/value.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct buffer again;
    struct value value;
    if (!value_decode((const char *)data, size, &value))
        return 0;
    again.length = 0;
    value_encode(&again, value);
    if (!value_decode(again.bytes, again.length, &value))
        abort();
    return 0;
}
