/* An Arduino Uno under simavr, in real time, with its UART on a pty and a first-order lag on its pins.
 *
 * Usage: uno FIRMWARE.elf TAU_SECONDS. It prints the pty's name. On standard input, "?" prints the output's
 * voltage now, its least and greatest so far, and the number of updates; "r" resets the chip. */
#include <fcntl.h>
#include <math.h>
#include <pty.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_timer.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { HZ = 16000000, CYCLES_A_BYTE = 352 }; /* 11 bits at 500,000 baud, as simavr counts them */
enum { SPSR = 0x4D, SPDR = 0x4E, SPIF = 0x80 };

static avr_t *avr;
static int master;
static double tau, input, output, updated, least = INFINITY, greatest = -INFINITY;
static long updates;
static unsigned char pending[256], sent[4096];
static int pending_count, pending_at, sent_count;

static void advance(void) {
    double now = (double)avr->cycle / HZ;
    if (now > updated) output += (input - output) * (tau ? -expm1((updated - now) / tau) : 1);
    updated = now;
}

static void drive(double volts) {
    advance();
    input = volts;
    least = fmin(least, volts);
    greatest = fmax(greatest, volts);
    updates++;
}

static avr_cycle_count_t shifted(avr_t *chip, avr_cycle_count_t when, void *unused) {
    chip->data[SPSR] |= SPIF;
    return 0;
}

/* simavr takes 100 us for every SPI byte, where the chip takes 16 cycles. */
static void on_spi(avr_t *chip, avr_io_addr_t address, uint8_t byte, void *unused) {
    static unsigned word, count;
    word = (word << 8 | byte) & 0xFFFF;
    if (++count % 2 == 0 && word >> 12 == 3) drive(5.0 * (word & 0xFFF) / 4096);
    avr_cycle_timer_register(chip, 16, shifted, NULL);
}

static void on_pwm(avr_irq_t *irq, uint32_t compare, void *unused) { drive(5.0 * (255 - compare) / 256); }

/* simavr scales by 1023 and rounds down, where the chip scales by 1024 and rounds to the nearest. */
static void on_conversion(avr_irq_t *irq, uint32_t value, void *unused) {
    advance();
    double terminals[] = {output, input};
    for (int i = 0; i < 2; i++) {
        double code = fmin(round(terminals[i] / 5 * 1024), 1023);
        avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + i), ceil(code * 5000 / 1023));
    }
}

static void on_uart(avr_irq_t *irq, uint32_t byte, void *unused) {
    if (sent_count < (int)sizeof sent) sent[sent_count++] = byte;
}

/* Bytes come at the line's pace whether or not the firmware is ready, so that an overrun loses some. */
static avr_cycle_count_t next_byte(avr_t *chip, avr_cycle_count_t when, void *unused) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), pending[pending_at++]);
    return pending_at < pending_count ? when + CYCLES_A_BYTE : 0;
}

static void no_sleep(avr_t *chip, avr_cycle_count_t cycles) {}

static double wall(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void quieten(void) {
    uint32_t flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
}

int main(int argc, char **argv) {
    elf_firmware_t firmware = {0};
    struct termios raw = {0};
    int slave;
    FILE *answers = fdopen(dup(1), "w");
    dup2(2, 1); /* simavr's own chatter */
    cfmakeraw(&raw);
    if (argc != 3 || elf_read_firmware(argv[1], &firmware) || openpty(&master, &slave, NULL, &raw, NULL)) return 1;
    tau = atof(argv[2]);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    firmware.frequency = HZ;
    firmware.avcc = firmware.vcc = 5000;
    firmware.eesize = 0; /* flashing leaves the EEPROM blank */
    firmware.eeprom = NULL;
    avr_load_firmware(avr, &firmware);
    avr->sleep = no_sleep;
    quieten();
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), on_uart, NULL);
    avr_register_io_write(avr, SPDR, on_spi, NULL);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_TIMER_GETIRQ('2'), TIMER_IRQ_OUT_PWM1), on_pwm, NULL);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER), on_conversion, NULL);
    fcntl(master, F_SETFL, O_NONBLOCK);
    fcntl(0, F_SETFL, O_NONBLOCK);
    fprintf(answers, "%s\n", ttyname(slave));
    fflush(answers);

    for (double due = wall();;) {
        avr_cycle_count_t start = avr->cycle;
        while (avr->cycle - start < HZ / 1000)
            if (avr_run(avr) == cpu_Crashed) return 2;
        if (sent_count && write(master, sent, sent_count)) sent_count = 0;
        if (pending_at >= pending_count && (pending_count = read(master, pending, sizeof pending)) > 0) {
            pending_at = 0;
            avr_cycle_timer_register(avr, CYCLES_A_BYTE, next_byte, NULL);
        }
        char order = 0;
        if (read(0, &order, 1) == 0) return 0;
        if (order == '?') {
            fprintf(answers, "%f %f %f %ld\n", input, least, greatest, updates);
            fflush(answers);
        }
        due = fmax(due + (double)(avr->cycle - start) / HZ, wall() - 0.005); /* it never races to catch up */
        if (order == 'r') {
            avr_reset(avr);
            quieten();
            pending_count = 0;
        }
        if (due > wall()) usleep(1e6 * fmax(due - wall(), 0));
    }
}
