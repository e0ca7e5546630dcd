/* Statuses. Each MPI lays out the count and the mark of a cancellation in its own way. */
#include "transfer.h"
#include "type_map.h"

#include <limits.h>

#ifdef OPEN_MPI
static void set_private(MPI_Status *status, size_t bytes, bool cancelled)
{
    status->_ucount = bytes;
    status->_cancelled = cancelled;
}

static struct receipt get_private(const MPI_Status *status)
{
    return (struct receipt){.bytes = status->_ucount, .cancelled = status->_cancelled};
}
#else
static void set_private(MPI_Status *status, size_t bytes, bool cancelled)
{
    status->count_lo = (int)(uint32_t)bytes;
    status->count_hi_and_cancelled = (int)((uint64_t)bytes >> 32 << 1 | cancelled);
}

static struct receipt get_private(const MPI_Status *status)
{
    uint64_t high = (uint32_t)status->count_hi_and_cancelled;
    return (struct receipt){.bytes = high >> 1 << 32 | (uint32_t)status->count_lo,
                            .cancelled = high & 1};
}
#endif

void status_check(const MPI_Status *status, const char *name)
{
    if (status != MPI_STATUS_IGNORE)
        check_pointer(status, name);
}

void status_set(MPI_Status *status, struct receipt receipt)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = receipt.source;
    status->MPI_TAG = receipt.tag;
    set_private(status, receipt.bytes, receipt.cancelled);
}

void status_set_empty(MPI_Status *status)
{
    status_set(status, EMPTY_RECEIPT);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = MPI_SUCCESS;
}

static struct receipt read_status(const MPI_Status *status)
{
    if (!status || status == MPI_STATUS_IGNORE)
        fail("invalid_argument", "status is NULL or MPI_STATUS_IGNORE");
    return get_private(status);
}

static int narrowed(int64_t count)
{
    return count > INT_MAX ? MPI_UNDEFINED : (int)count;
}

int MPI_Get_count(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    ENTER();
    check_pointer(count, "count");
    int64_t bytes = (int64_t)read_status(status).bytes;
    int64_t size = datatype_of(datatype, "datatype")->size;
    *count = !bytes ? 0 : !size || bytes % size ? MPI_UNDEFINED : narrowed(bytes / size);
    return MPI_SUCCESS;
}

/* The basic elements in the first `bytes`, or MPI_UNDEFINED if those end within one. */
static int64_t count_elements(const struct datatype *type, int64_t bytes)
{
    if (!bytes || !type->size)
        return bytes ? MPI_UNDEFINED : 0;
    if (type->basic)
        return bytes % type->basic->size ? MPI_UNDEFINED : bytes / type->basic->size;
    int64_t round = type->size / type->repeats;
    int64_t count = bytes / round * (type->elements / type->repeats);
    bytes %= round;
    const struct block *block = type->blocks;
    for (; bytes >= block->length * block->type->size; block++) {
        count += block->length * block->type->elements;
        bytes -= block->length * block->type->size;
    }
    int64_t rest = count_elements(block->type, bytes);
    return rest == MPI_UNDEFINED ? rest : count + rest;
}

static int64_t elements_of(const MPI_Status *status, MPI_Datatype datatype)
{
    return count_elements(datatype_of(datatype, "datatype"), (int64_t)read_status(status).bytes);
}

int MPI_Get_elements(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    ENTER();
    check_pointer(count, "count");
    *count = narrowed(elements_of(status, datatype));
    return MPI_SUCCESS;
}

int MPI_Get_elements_x(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    ENTER();
    check_pointer(count, "count");
    *count = elements_of(status, datatype);
    return MPI_SUCCESS;
}

int MPI_Test_cancelled(const MPI_Status *status, int *flag)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = read_status(status).cancelled;
    return MPI_SUCCESS;
}
