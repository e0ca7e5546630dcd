/* The cases of environment_test.lua. The first argument picks one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *chosen;

static int is(const char *name)
{
    return strcmp(chosen, name) == 0;
}

static void print_phase(void)
{
    int initialized, finalized;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    printf("phase %d %d\n", initialized, finalized);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key;
    printf("deleted %s %s\n", (char *)state, (char *)value);
    return MPI_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static void on_error(MPI_Comm *comm, int *code, ...)
{
    printf("handled %d %d\n", *comm == MPI_COMM_WORLD, *code == MPI_ERR_OTHER);
}

static void attributes(void)
{
    int kept, dropped, found, length, *largest_tag;
    char *value, name[MPI_MAX_OBJECT_NAME];
    MPI_Comm copy;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found);
    printf("tags %d %d\n", found, *largest_tag >= 32767);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &kept, "kept");
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, kept, "first");
    MPI_Comm_set_attr(MPI_COMM_SELF, kept, "second");
    MPI_Comm_set_attr(MPI_COMM_SELF, dropped, "third");
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, kept, &value, &found);
    printf("copied %d %s\n", found, value);
    MPI_Comm_get_attr(copy, dropped, &value, &found);
    printf("copied %d\n", found);
    MPI_Comm_delete_attr(MPI_COMM_SELF, dropped);
    MPI_Comm_free_keyval(&kept);
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    printf("%s %d\n", name, length);
    MPI_Comm_set_name(copy, "mine");
    MPI_Comm_get_name(MPI_Comm_f2c(MPI_Comm_c2f(copy)), name, &length);
    printf("%s %d\n", name, MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)) == MPI_COMM_WORLD);
    MPI_Comm_free(&copy);
}

static void errors(void)
{
    MPI_Errhandler made, got;
    MPI_Comm part;
    int class;
    MPI_Comm_create_errhandler(on_error, &made);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, made);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
    MPI_Comm_get_errhandler(part, &got);
    MPI_Error_class(MPI_ERR_TAG, &class);
    printf("inherited %d %d\n", got == made, class == MPI_ERR_TAG);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&made);
    MPI_Comm_free(&part);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER);
}

static void hints(void)
{
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1], value[16], *memory;
    int count, found, length;
    MPI_Info_create(&info);
    MPI_Info_set(info, "a", "1");
    MPI_Info_set(info, "b", "2");
    MPI_Info_set(info, "b", "three");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(copy, "a");
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_get_nthkey(copy, 0, key);
    MPI_Info_get_valuelen(copy, key, &length, &found);
    MPI_Info_get(copy, key, sizeof value - 1, value, &found);
    printf("hints %d %s %d %s\n", count, key, length, value);
    MPI_Alloc_mem(8, info, &memory);
    MPI_Free_mem(memory);
    MPI_Comm_set_info(MPI_COMM_WORLD, info);
    MPI_Info_free(&info);
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
}

static void facts(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int version, subversion, level, is_main, length;
    PMPI_Get_version(&version, &subversion);
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    MPI_Get_processor_name(host, &length);
    MPI_Pcontrol(1);
    printf("%d.%d %d %d %d\n", version, subversion, level, is_main, length == (int)strlen(host));
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    printf("spawned %d\n", parent != MPI_COMM_NULL);
    attributes();
    errors();
    hints();
}

static void clocks(void)
{
    double start = MPI_Wtime();
    printf("%d\n", MPI_Wtime() > start);
    sleep(3600);
    usleep(500000);
    nanosleep(&(struct timespec){.tv_nsec = 250000000}, NULL);
    printf("%.2f\n", MPI_Wtime() - start);
    int readings = 0;
    for (start = MPI_Wtime(); MPI_Wtime() < start + 1;)
        readings++;
    printf("%d\n", readings < 2000);
}

static void *ask_rank(void *rank)
{
    MPI_Comm_rank(MPI_COMM_WORLD, rank); /* in a thread */
    return NULL;
}

static void mistakes(void)
{
    MPI_Group group, copy;
    pthread_t thread;
    int number, *volatile nowhere = (int *)16; // NOLINT(performance-no-int-to-ptr)
    if (is("twice"))
        MPI_Init(NULL, NULL); /* again */
    if (is("abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (is("window"))
        MPI_Win_fence(0, MPI_WIN_NULL);
    if (is("fault"))
        MPI_Comm_rank(MPI_COMM_WORLD, nowhere);
    if (is("own_fault"))
        *nowhere = 1;
    if (is("null"))
        MPI_Comm_size(MPI_COMM_NULL, &number);
    for (int count = 0; is("leak") && count < 3; count++)
        MPI_Comm_group(MPI_COMM_WORLD, &group); /* leaks */
    if (is("read")) {
        MPI_Request request;
        number = 0;
        MPI_Irecv(&number, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(&number, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (is("ready")) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Rsend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (is("freed")) {
        MPI_Comm_group(MPI_COMM_WORLD, &group);
        copy = group;
        MPI_Group_free(&group);
        MPI_Group_size(copy, &number);
    }
    if (is("thread") || is("serialized")) {
        pthread_create(&thread, NULL, ask_rank, &number);
        pthread_join(thread, NULL);
        printf("rank %d\n", number);
    }
}

int main(int argc, char **argv)
{
    int number;
    chosen = argv[1];
    if (is("early"))
        MPI_Comm_size(MPI_COMM_WORLD, &number); /* too early */
    if (is("facts"))
        print_phase();
    int level = is("multiple")     ? MPI_THREAD_MULTIPLE
                : is("serialized") ? MPI_THREAD_SERIALIZED
                                   : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, level, &number);
    if (is("facts"))
        facts();
    if (is("clocks"))
        clocks();
    mistakes();
    if (is("unfinished"))
        _exit(0);
    MPI_Finalize();
    if (is("late"))
        MPI_Comm_size(MPI_COMM_WORLD, &number); /* too late */
    if (is("facts"))
        print_phase();
    return 0;
}
