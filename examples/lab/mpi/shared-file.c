/* A parallel I/O test. Each rank writes its own strided blocks of one shared file through MPI-IO,
 * then reads and checks the blocks of the next rank, which another client wrote.
 *
 *   shared-file PATH */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

/* A block is no multiple of a page, so neighbours on different clients share pages. */
enum { BLOCK_WORDS = 8191, BLOCKS_PER_RANK = 64 };

static uint64_t block[BLOCK_WORDS];

static MPI_Offset first_word(int round, int rank, int ranks)
{
    return ((MPI_Offset)round * ranks + rank) * BLOCK_WORDS;
}

/* Each word says where it belongs, and none is zero. */
static uint64_t expected(MPI_Offset word)
{
    return (uint64_t)word + 1;
}

static void write_blocks(const char *path, int rank, int ranks)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int round = 0; round < BLOCKS_PER_RANK; round++) {
        MPI_Offset first = first_word(round, rank, ranks);
        for (int i = 0; i < BLOCK_WORDS; i++)
            block[i] = expected(first + i);
        MPI_File_write_at(file, first * (MPI_Offset)sizeof(*block), block, BLOCK_WORDS,
                          MPI_UINT64_T, MPI_STATUS_IGNORE);
    }
    MPI_File_sync(file);
    MPI_File_close(&file);
}

static long count_wrong_words(const char *path, int writer, int ranks)
{
    MPI_File file;
    long wrong = 0;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    for (int round = 0; round < BLOCKS_PER_RANK; round++) {
        MPI_Offset first = first_word(round, writer, ranks);
        MPI_File_read_at(file, first * (MPI_Offset)sizeof(*block), block, BLOCK_WORDS, MPI_UINT64_T,
                         MPI_STATUS_IGNORE);
        for (int i = 0; i < BLOCK_WORDS; i++)
            wrong += block[i] != expected(first + i);
    }
    MPI_File_close(&file);
    return wrong;
}

int main(int argc, char **argv)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int rank, ranks, length;

    MPI_Init(&argc, &argv);
    if (argc != 2) {
        fputs("usage: shared-file PATH\n", stderr);
        return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    /* By default MPI ignores errors on files. */
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Get_processor_name(host, &length);

    write_blocks(argv[1], rank, ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    int writer = (rank + 1) % ranks;
    long wrong = count_wrong_words(argv[1], writer, ranks);
    printf("rank %d on %s read %d blocks of rank %d: %ld wrong words\n", rank, host,
           BLOCKS_PER_RANK, writer, wrong);
    MPI_Finalize();
    return wrong > 0;
}
