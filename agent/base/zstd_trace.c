/* A distribution's zstd calls these if anything in the process defines them. The title's own must not hear of us. */

unsigned long long ZSTD_trace_compress_begin(const void *context)
{
    (void)context;
    return 0; /* Which is to say: no trace, and no call of the functions below. */
}

unsigned long long ZSTD_trace_decompress_begin(const void *context)
{
    (void)context;
    return 0;
}

void ZSTD_trace_compress_end(unsigned long long trace, const void *facts)
{
    (void)trace, (void)facts;
}

void ZSTD_trace_decompress_end(unsigned long long trace, const void *facts)
{
    (void)trace, (void)facts;
}
