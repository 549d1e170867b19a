__declspec(dllimport) void engine_run(void);

int main(void)
{
    engine_run();
    return 0;
}
