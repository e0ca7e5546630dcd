/* The wait and test families. */
#include "transfer.h"

#include <stdlib.h>

/* NULL for a null or inactive one. */
static struct request *active_request(MPI_Request handle)
{
    struct request *request = handle == MPI_REQUEST_NULL ? NULL : request_of(handle, "a request");
    if (request && request->active && request->cancelling && !request_poll(request))
        fail("unsupported", "ranklab cannot cancel the unmatched send of %s",
             site_text(request->site));
    return request && request->active ? request : NULL;
}

/* The active ones of a caller's requests. */
struct list {
    struct entry {
        struct request *request;
        int index;
    } * entries;
    int count;
};

static void free_list(struct list *list)
{
    free(list->entries);
}

#define LIST_OF(name, count, handles)                                                              \
    __attribute__((cleanup(free_list))) struct list name = list_of(count, handles)

static struct list list_of(int count, const MPI_Request *handles)
{
    check_count(count, "count");
    if (count)
        check_pointer(handles, "the request argument");
    struct list list = {allocate((size_t)count, sizeof(struct entry)), 0};
    for (int at = 0; at < count; at++) {
        struct request *request = active_request(handles[at]);
        if (!request)
            continue;
        if (request->listed)
            fail("invalid_argument", "the request of %s is listed twice", site_text(request->site));
        request->listed = true;
        list.entries[list.count++] = (struct entry){request, at};
    }
    for (int at = 0; at < list.count; at++)
        list.entries[at].request->listed = false;
    return list;
}

static MPI_Status *status_at(MPI_Status *statuses, int index)
{
    if (statuses == MPI_STATUSES_IGNORE)
        return MPI_STATUS_IGNORE;
    check_pointer(statuses, "the status argument");
    return &statuses[index];
}

static bool has_ended(const struct request *request)
{
    return request->ended || !request->object;
}

/* Asks about those that have not ended, going round from `first`. */
static struct answer ask_about(const struct list *list, int first, const char *method)
{
    struct value *objects = allocate((size_t)list->count, sizeof *objects);
    size_t count = 0;
    for (int at = 0; at < list->count; at++) {
        const struct request *request = list->entries[(first + at) % list->count].request;
        if (!has_ended(request))
            objects[count++] = INTEGER(request->object);
    }
    struct answer answer = {0};
    if (count)
        answer = ask(CLIENT_WORLD, method, LIST(ITEMS(objects, count)));
    free(objects);
    return answer;
}

/* From 0. The seed decides, and exploration tries each. */
static int choose(int count)
{
    if (count == 1)
        return 0;
    return (int)value_item(ask(CLIENT_WORLD, "choose", LIST(INTEGER(count))).results, 0).integer -
           1;
}

/* The position of one that has ended, with a preference for `first`. */
static int await_one(const struct list *list, int first)
{
    for (int at = 0; at < list->count; at++)
        if (has_ended(list->entries[at].request))
            return request_poll(list->entries[first].request) ? first : at;
    int found = (int)value_item(ask_about(list, first, "wait_any").results, 0).integer - 1;
    found = (first + found) % list->count;
    list->entries[found].request->ended = true;
    return found;
}

/* Keeps those that have ended. */
static void poll_each(struct list *list)
{
    int kept = 0;
    for (int at = 0; at < list->count; at++)
        if (request_poll(list->entries[at].request))
            list->entries[kept++] = list->entries[at];
    list->count = kept;
}

static bool complete_all(int count, MPI_Request *handles, MPI_Status *statuses, bool waits)
{
    LIST_OF(list, count, handles);
    if (count)
        status_at(statuses, 0);
    if (waits && list.count > 1)
        ask_about(&list, 0, "wait_all");
    for (int at = 0; at < list.count; at++) {
        if (!waits && !request_poll(list.entries[at].request))
            return false;
        list.entries[at].request->ended |= list.count > 1;
    }
    for (int at = 0; at < count; at++) {
        if (active_request(handles[at]))
            request_complete(&handles[at], status_at(statuses, at));
        else
            status_set_empty(status_at(statuses, at));
    }
    return true;
}

/* The runner favours the first listed, but MPI may give any that has ended. Hence the choice. */
static bool complete_any(int count, MPI_Request *handles, int *index, MPI_Status *status,
                         bool waits)
{
    LIST_OF(list, count, handles);
    check_pointer(index, "index");
    status_check(status, "status");
    *index = MPI_UNDEFINED;
    if (!list.count) {
        status_set_empty(status);
        return true;
    }
    if (!waits)
        poll_each(&list);
    if (!list.count)
        return false;
    *index = list.entries[await_one(&list, choose(list.count))].index;
    request_complete(&handles[*index], status);
    return true;
}

static int complete_some(int count, MPI_Request *handles, int *outcount, int *indices,
                         MPI_Status *statuses, bool waits)
{
    LIST_OF(list, count, handles);
    check_pointer(outcount, "outcount");
    *outcount = MPI_UNDEFINED;
    if (!list.count)
        return MPI_SUCCESS;
    check_pointer(indices, "array_of_indices");
    if (waits)
        await_one(&list, 0);
    poll_each(&list);
    for (int at = 0; at < list.count; at++) {
        indices[at] = list.entries[at].index;
        request_complete(&handles[indices[at]], status_at(statuses, at));
    }
    *outcount = list.count;
    return MPI_SUCCESS;
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    ENTER();
    complete_all(1, request, status, true);
    return MPI_SUCCESS;
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = complete_all(1, request, status, false);
    return MPI_SUCCESS;
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    ENTER();
    complete_all(count, requests, statuses, true);
    return MPI_SUCCESS;
}

int MPI_Testall(int count, MPI_Request *requests, int *flag, MPI_Status *statuses)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = complete_all(count, requests, statuses, false);
    return MPI_SUCCESS;
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status)
{
    ENTER();
    complete_any(count, requests, index, status, true);
    return MPI_SUCCESS;
}

int MPI_Testany(int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status)
{
    ENTER();
    check_pointer(flag, "flag");
    *flag = complete_any(count, requests, index, status, false);
    return MPI_SUCCESS;
}

int MPI_Waitsome(int count, MPI_Request *requests, int *outcount, int *indices,
                 MPI_Status *statuses)
{
    ENTER();
    return complete_some(count, requests, outcount, indices, statuses, true);
}

int MPI_Testsome(int count, MPI_Request *requests, int *outcount, int *indices,
                 MPI_Status *statuses)
{
    ENTER();
    return complete_some(count, requests, outcount, indices, statuses, false);
}

int MPI_Request_get_status(MPI_Request handle, int *flag, MPI_Status *status)
{
    ENTER();
    check_pointer(flag, "flag");
    status_check(status, "status");
    struct request *request = active_request(handle);
    *flag = !request || request_poll(request);
    if (!request) {
        status_set_empty(status);
    } else if (*flag) {
        request_settle(request);
        status_set(status, request->receipt);
    }
    return MPI_SUCCESS;
}
