// Finds the height, decay and pitch of a ringing tone from the magnitudes of its spectrum alone.
// Usage: fit [DEVICE]

#include <dualcast.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 256, STEPS = 500, PARAMETERS = 3 };

static void require(dc_status status) {
    if (status != DC_OK) {
        fprintf(stderr, "fit: %s\n", dc_message());
        exit(1);
    }
}

// One sample of the tone: height * exp(-decay * t) * sin(pitch * t).
static dc_status tone(const dc_array *in, dc_array *out, void *payload) {
    dc_array height = in[0], decay = in[1], pitch = in[2], t = in[3];
    (void)payload;
    out[0] = dc_mul(dc_mul(height, dc_exp(dc_neg(dc_mul(decay, t)))), dc_sin(dc_mul(pitch, t)));
    return DC_OK;
}

struct problem {
    dc_function tone;
    dc_array times, measured;
};

static dc_array magnitudes(const struct problem *problem, const dc_array *p) {
    return dc_abs(
        dc_rfft(dc_apply(problem->tone, DC_ARRAYS(p[0], p[1], p[2], problem->times)), -1));
}

// The mean squared error of the magnitudes. It needs no check and no free.
static dc_status loss(const dc_array *in, dc_array *out, void *payload) {
    const struct problem *problem = payload;
    out[0] = dc_mean(dc_abs2(dc_sub(magnitudes(problem, in), problem->measured)));
    return DC_OK;
}

int main(int argc, char **argv) {
    const char *names[] = {"height", "decay", "pitch"};
    const double truth[] = {2, 3, 40}, guess[] = {1, 2, 37}, rates[] = {0.02, 0.04, 0.04};
    dc_device device;
    require(dc_device_open(argc > 1 ? argv[1] : "best", &device));
    dc_scope all = dc_scope_open();

    dc_array p[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++) p[i] = dc_to(dc_scalar(truth[i]), device);
    struct problem problem;
    problem.tone = dc_fuse(dc_function_new(tone, PARAMETERS + 1, 1, NULL, NULL));
    problem.times = dc_linspace(0, 1, SAMPLES, DC_F64, device);
    problem.measured = magnitudes(&problem, p);

    dc_function f = dc_function_new(loss, PARAMETERS, 1, &problem, NULL);
    dc_function loss_and_gradients = dc_compile(dc_value_and_grad(f, PARAMETERS, DC_MODE_MIXED));
    for (int i = 0; i < PARAMETERS; i++) p[i] = dc_to(dc_scalar(guess[i]), device);
    for (int step = 0; step <= STEPS; step++) {
        dc_scope temporaries = dc_scope_open();
        dc_array out[1 + PARAMETERS];
        require(dc_call(loss_and_gradients, p, PARAMETERS, out, 1 + PARAMETERS));
        for (int i = 0; i < PARAMETERS; i++) {
            dc_assign(p[i], dc_sub(p[i], dc_mul(dc_scalar(rates[i]), out[1 + i])));
        }
        if (step % 100 == 0) {
            double value;
            require(dc_item(out[0], &value));
            printf("step %3d  loss %.3e\n", step, value);
        }
        dc_scope_close(temporaries);
    }

    bool has_converged = true;
    for (int i = 0; i < PARAMETERS; i++) {
        double value;
        require(dc_item(p[i], &value));
        printf("%-6s %9.6f, truly %g\n", names[i], value, truth[i]);
        has_converged &= fabs(value - truth[i]) < 1e-4;
    }
    dc_scope_close(all);
    return has_converged && dc_live_handles() == 0 ? 0 : 1;
}
